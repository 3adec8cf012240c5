# The URL comes on standard input, since it may hold a password.
archive=$tools/incoming-$token/archive
if command -v curl >/dev/null; then
  must "the download failed" curl -q --config - --globoff --fail --silent --show-error --location --retry 3 \
    --connect-timeout 30 --speed-limit 1024 --speed-time 120 --max-filesize "$bytes" --output "$archive"
elif command -v wget >/dev/null; then
  sed 's/^url = "\(.*\)"$/\1/' | wget --input-file - --quiet --tries 3 --timeout 120 --output-document "$archive" ||
    fail "the download failed: wget exited with $?"
else
  fail "neither curl nor wget is installed; leave readiness_tools_url out, and the controller sends the toolkit"
fi
