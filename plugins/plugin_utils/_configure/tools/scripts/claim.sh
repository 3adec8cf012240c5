# Makes the folder. Of the nodes that share it, the first leaves its name there, and all say that name.
# It is noted first and marked at once, so that a restore finds it wherever this is killed.
if ! is_noted; then
  mkdir -p "$(dirname "$root$dirs_file")" && printf '%s\n' "$dir" >>"$root$dirs_file" || fail "$dirs_file cannot be written"
  say changed yes
fi

made=$(place=$tools; while [ ! -e "$place" ]; do printf '%s\n' "${place#"$root"}"; place=$(dirname "$place"); done)
must "$dir cannot be made" mkdir -p "$tools"
if [ -n "$made" ] || [ ! -e "$tools/$mark" ]; then
  printf '%s\n' "$made" >>"$tools/$mark" || fail "$dir cannot be written"
fi
[ -O "$tools/$mark" ] || fail "root's files in $dir belong to someone else, as on NFS with root_squash"

words=$(ln -sT -- "$node" "$tools/claim-$token" 2>&1)
first=$(readlink "$tools/claim-$token") || fail "$dir cannot be written: $words"
say first "$first"
