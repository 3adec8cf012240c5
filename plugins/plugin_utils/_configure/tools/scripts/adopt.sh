# Makes sure that this node can use the toolkit that is there now, which another node may have placed.
discard
# NFS shows another node's changes only after its cache of the folder has run out.
for _try in $(seq "$patience_s"); do
  [ "$(cat "$tools/current/.identity" 2>/dev/null)" = "$identity" ] || sleep 1
done
[ "$(cat "$tools/current/.identity" 2>/dev/null)" = "$identity" ] || fail "$dir does not show the toolkit that was placed"
must "$user cannot run its Python" starts "$tools/current" as_user "$tools/bin/python" -B

# A run may have been killed between its switch and its sweep.
if [ -n "$(stale)" ]; then
  sweep
  say changed yes
fi

# Each node leaves its name, since another may come to share the folder. The last to be restored removes the toolkit.
if [ ! -e "$tools/nodes/$node" ]; then
  mkdir -p "$tools/nodes" && machine >"$tools/nodes/$node" || fail "$dir cannot be written"
  say changed yes
fi
