# Reads what decides the toolkit and whether the folder can take it. Writes nothing.
[ "$(id -u)" = 0 ] || [ -O "$root/" ] && say privileged yes
say architecture "$(uname -m)"
say glibc "$(getconf GNU_LIBC_VERSION 2>/dev/null)"
for name in vendor device class; do grep -sH . "$root"/sys/bus/pci/devices/*/"$name"; done | say_each pci
grep -sH . "$root"/sys/module/*/version | say_each module
for tool in tar gzip sha256sum dd; do command -v "$tool" >/dev/null || say missing "$tool"; done

for device in $compute_devices; do
  find "$root"/proc/[0-9]*/fd -lname "$device" -printf '%h\n' 2>/dev/null | sort -u | while IFS= read -r held; do
    say process "$(basename "${held%/fd}") $(basename "$(readlink "${held%/fd}/exe")")"
  done
done
[ -n "$compute_devices" ] && grep -qsx slurmstepd "$root"/proc/[0-9]*/comm && say slurm_step yes

nearest=$tools
while [ ! -e "$nearest" ]; do nearest=$(dirname "$nearest"); done
say nearest "${nearest#"$root"}"
say mount_options "$(findmnt -n -o OPTIONS -T "$nearest" 2>/dev/null | tail -n 1)"
say file_system "$(stat -f -c '%a %S %c %d' "$nearest")"
unguarded "$tools" | say_each unguarded
as_user test -x "$nearest" || say closed_to "$user"
if [ ! -d "$nearest" ] || { [ ! -e "$tools/$mark" ] && ls -A "$tools" 2>/dev/null | grep -qvx 'lost+found'; }; then
  say foreign yes
elif [ -e "$tools/$mark" ] && [ -z "$(unguarded "$tools")" ]; then
  stale | while IFS= read -r entry; do say stale_kib "$(du -sk "$entry" | cut -f 1)"; done
  [ -e "$tools/current" ] && say occupied yes
  if starts "$tools/current" as_user "$tools/bin/python" -B >/dev/null; then
    say checksum "$(cat "$tools/current/.checksum")"
    say identity "$(cat "$tools/current/.identity")"
  fi
  if is_noted && [ -z "$(stale)" ] && [ -e "$tools/nodes/$node" ]; then
    say adopted yes
  fi
fi
