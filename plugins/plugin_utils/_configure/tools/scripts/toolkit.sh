# What the scripts beside this one share. `token` is new for each run, and names all that the run makes in the folder.
tools=$root$dir

as_user() {
  if [ -z "$root" ] && id -- "$user" >/dev/null 2>&1; then runuser -u "$user" -- "$@"; else "$@"; fi
}

# Whether the other playbooks will look in this folder first, without being told.
is_noted() { [ "$({ echo "$default_dir"; cat "$root$dirs_file" 2>/dev/null; } | tail -n 1)" = "$dir" ]; }

# Tells this machine from the others that share the folder, whatever the inventory calls it.
machine() {
  { cat "$root/etc/machine-id" "$root/etc/hostname" "$root/sys/class/dmi/id/product_uuid"; uname -n; } 2>/dev/null | sha256sum
}

# Keeps two runs from switching and sweeping at once. Some shared file systems have no locks.
lock() { exec 9>>"$tools/$mark" && flock -w 600 9 2>/dev/null; }

# Lists what runs have made in the folder, but for the toolkit in use.
stale() {
  for entry in "$tools"/toolkit-* "$tools"/incoming-* "$tools"/claim-* "$tools"/next-* "$tools"/trash-*; do
    [ -e "$entry" ] || [ -L "$entry" ] && [ "${entry##*/}" != "$(readlink "$tools/current")" ] && printf '%s\n' "$entry"
  done
}

# Removes all that. A folder is renamed first, so that a run that still fills it cannot switch to it.
sweep() {
  lock
  stale | while IFS= read -r entry; do mv -T "$entry" "$tools/trash-$$-${entry##*/}" 2>/dev/null; done
  exec 9>&-
  rm -rf "$tools"/trash-*
}

# Removes what this run has made, unless it is in use by now.
discard() {
  rm -rf "$tools/incoming-$token" "$tools/claim-$token" "$tools/next-$token"
  [ "$(readlink "$tools/current")" = "toolkit-$token" ] || rm -rf "$tools/toolkit-$token"
}

# Tries the toolkit in a folder with a command that starts its Python. Prints the last words if that fails.
# An empty file would exit 0 too. A site's own PyTorch may need the vendor's set-up script, so only ours is imported.
starts() {
  top=$1; shift
  trial='import sys; assert sys.version_info >= (3, 7)'
  [ ! -e "$top/$manifest" ] || trial='import torch.distributed'
  said=$("$@" -I -c "$trial; print('started')" 2>&1 </dev/null)
  printf '%s\n' "$said" | grep -qx started || { printf '%s\n' "${said:-it printed nothing}"; return 1; }
}
