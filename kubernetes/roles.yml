---
# What the collection needs from the API. Bind the first role to whoever runs cluster_ready.yml or cluster_watch.yml,
# and the second to whoever runs cluster_drain.yml.
apiVersion: v1
kind: List
items:
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata: {name: gpu-cluster-readiness-read}
    rules:
      - {apiGroups: [""], resources: [nodes, pods], verbs: [list]}
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata: {name: gpu-cluster-readiness-drain}
    rules:
      - {apiGroups: [""], resources: [nodes], verbs: [list, get, patch]}
      - {apiGroups: [""], resources: [nodes/status], verbs: [get, patch]}
