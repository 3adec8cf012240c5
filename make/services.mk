.PHONY: test-services
test-services: setup .lab/kubernetes .lab/prometheus ## Against a real Kubernetes API and Prometheus; needs micromamba and apt
	pytest -n $$(nproc) --dist loadfile tests/services

.lab/kubernetes:
	micromamba create --quiet --yes --prefix "$(abspath $@)" --channel conda-forge \
		kubernetes-server=1.34 kubernetes-client=1.34 etcd

# Unpacked, since installing them would start both as services. Newer releases have promtool in a package of its own.
.lab/prometheus:
	rm -rf $@.draft && mkdir -p $@.draft
	apt-cache show prometheus >/dev/null 2>&1 || apt-get update -qq
	cd $@.draft && apt-get download -qq prometheus prometheus-node-exporter $$(apt-cache pkgnames promtool) && \
		for deb in *.deb; do dpkg-deb --extract "$$deb" . && rm "$$deb" || exit; done
	mv $@.draft $@
