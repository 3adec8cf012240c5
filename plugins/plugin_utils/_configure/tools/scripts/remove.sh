# Removes every toolkit of ours, and the folders that were made for it. With `preview`, it only names them.
[ "$(id -u)" = 0 ] || [ -O "$root/" ] || fail "restoring needs root"
for trace in $traces; do [ -e "$root$trace" ] && say trace "$trace"; done

remove() {
  say folder "$dir"
  say changed yes
  if [ -d "$tools/nodes" ]; then
    own=$(machine)
    for entry in "$tools"/nodes/*; do
      if [ "${entry##*/}" = "$node" ] || [ "$(cat "$entry" 2>/dev/null)" = "$own" ]; then
        [ -n "$preview" ] || rm -f "$entry"
      elif [ -e "$entry" ]; then
        say sharer "${entry##*/}"
      fi
    done
    [ -n "$preview" ] || rmdir "$tools/nodes" 2>/dev/null || return
  fi
  [ -z "$preview" ] || return
  made=$(sort -ru "$tools/$mark")
  rm -f "$tools/current"
  must "$dir cannot be emptied" rm -rf "$tools/bin" "$tools"/toolkit-* "$tools"/incoming-* "$tools"/claim-* \
    "$tools"/next-* "$tools"/trash-*
  rm -f "$tools/$mark"
  printf '%s\n' "$made" | while IFS= read -r folder; do [ -z "$folder" ] || rmdir "$root$folder" 2>/dev/null; done
}

toolkit_folders | while IFS= read -r dir; do
  tools=$root$dir
  remove || :
done || exit 1
if [ -z "$preview" ] && [ -e "$root$dirs_file" ]; then
  must "$dirs_file cannot be removed" rm "$root$dirs_file"
  rmdir "$(dirname "$root$dirs_file")" 2>/dev/null
fi
