# Says the version and the path of each Python that starts.
describe='import sys; print("%d.%d %s" % (sys.version_info[0], sys.version_info[1], sys.executable))'

for python in $pythons; do
  "$python" -c "$describe" 2>/dev/null | say_each python
done
toolkit_folders | while IFS= read -r folder; do
  [ -z "$(unguarded "$root$folder")" ] && [ "$("$root$folder/bin/python" -B -c 'print("started")' 2>/dev/null </dev/null)" = started ] &&
    say toolkit "$root$folder/bin/python"
done
