# The start of every script. It is given `root`, which is empty on a real node, and answers in lines "@key value".
export LC_ALL=C PATH="$PATH:/usr/sbin:/sbin"
umask 022
cd /

say() { printf '@%s %s\n' "$1" "$2"; }
say_each() { sed "s/^/@$1 /"; }
fail() { say error "$1"; exit 1; }
# Runs a command. If that fails, so does the script, with the first argument and the command's last words.
must() {
  what=$1; shift
  words=$("$@" 2>&1) || fail "$what: $(printf '%s' "$words" | tail -n 3 | tr '\n' ' ')"
}

# Lists the folders, from this one upwards, in which someone other than root could put another program.
unguarded() {
  owner=$(stat -L -c %u "$root/")
  for place in "$1" "$(readlink -m "$1")"; do
    while [ "${#place}" -gt "${#root}" ] && [ "$place" != / ]; do
      [ -e "$place" ] && find -H "$place" -maxdepth 0 \( ! -uid 0 ! -uid "$owner" -o -perm /022 ! -perm -1000 \)
      place=$(dirname "$place")
    done
  done
}

# Lists our toolkits' folders in the order of `folders` in _probes/toolkit.py.
toolkit_folders() {
  { [ "$dir" = "$default_dir" ] || printf '%s\n' "$dir"; tac "$root$dirs_file" 2>/dev/null; echo "$default_dir"; } |
    awk '!seen[$0]++' |
    while IFS= read -r folder; do [ -e "$root$folder/$mark" ] && printf '%s\n' "$folder"; done
}
