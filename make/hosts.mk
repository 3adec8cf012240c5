.PHONY: test-hosts
test-hosts: setup ## The playbook, firewalls and launchers on namespace hosts; needs root
	@reason=$$(PYTHONPATH=tests:collections python -c 'from lab.namespace_hosts.lab import why_unavailable; print(why_unavailable() or "")') || exit; \
	if [ -n "$$reason" ]; then echo "SKIPPED test-hosts: $$reason."; \
	else python tests/lab/root_tree.py && LAB_OWNER_PID=$$$$ molecule test --scenario-name hosts </dev/null; fi
