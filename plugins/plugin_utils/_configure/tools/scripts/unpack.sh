# Verifies, unpacks and tries the toolkit beside the one in use. Then one rename switches to it.
archive=$tools/incoming-$token/archive
tree=$tools/toolkit-$token
trap discard EXIT
trap 'exit 1' HUP INT TERM PIPE

must "the archive is gone, as when another run takes over" chown "$(id -u)" "$archive"
size=$(stat -c %s "$archive")
[ "$size" = "$bytes" ] || fail "the archive has $size bytes on the node, not $bytes: it is truncated, or another one"
found=$(sha256sum <"$archive" | cut -d ' ' -f 1)
[ "$found" = "$checksum" ] || fail "the archive has the checksum $found on the node, not $checksum"

must "$dir cannot be written" mkdir "$tree"
must "unpacking failed" tar -x -f "$archive" -C "$tree" --strip-components="$strip" --no-same-owner --no-same-permissions
rm -rf "$tools/incoming-$token"
must "unpacking failed" chmod -R u+w,a+rX,go-w,a-st "$tree"
must "its Python does not start" starts "$tree" "$tree/bin/python"
[ ! -e "$tree/bin/conda-unpack" ] || must "conda-unpack failed" "$tree/bin/python" "$tree/bin/conda-unpack"
# Otherwise Python would write these files during a later --check.
"$tree/bin/python" -I -c 'import compileall, re, sys, sysconfig
library, skipped = sysconfig.get_path("stdlib"), re.compile("/(site-packages|test|idlelib|lib2to3)/")
library.startswith(sys.argv[1]) and compileall.compile_dir(library, rx=skipped, quiet=2)' "$tree" >/dev/null 2>&1
must "$user cannot run its Python" starts "$tree" as_user "$tree/bin/python" -B

rm -f "$tree/.checksum" "$tree/.identity"
echo "$checksum" >"$tree/.checksum" && echo "$identity" >"$tree/.identity" || fail "$dir cannot be written, or is full"
must "$dir cannot be written" mkdir -p "$tools/bin"
for name in python $programs; do
  [ -L "$tools/bin/$name" ] || must "$dir cannot be written" ln -s "../current/bin/$name" "$tools/bin/$name"
done
sync -f "$tree" 2>/dev/null || sync

must "$dir cannot be written" ln -s "toolkit-$token" "$tools/next-$token"
lock
[ -e "$tree/.identity" ] || fail "another run has taken over $dir"
must "the switch failed" mv -T "$tools/next-$token" "$tools/current"
say changed yes
sweep
find "$tools/bin" -xtype l -delete
