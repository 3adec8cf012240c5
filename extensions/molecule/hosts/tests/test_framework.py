"""framework_probe over ssh and sudo, with the real runuser and Bash."""

TORCH = 'import getpass, os; raise OSError(getpass.getuser(), os.getuid(), os.environ["FROM_SCRIPT"])'


def test_the_framework_runs_as_the_job_user_after_the_setup_script(lab):
    (host,) = lab.start_hosts(1)
    host.write("/opt/team/torch.py", TORCH, 0o644)
    host.write("/opt/team/env.sh", "export PYTHONPATH=/opt/team FROM_SCRIPT=yes\n", 0o644)
    options = {"user": "operator1", "setup_script": "/opt/team/env.sh", "frameworks": ["pytorch"], "device_type": "cpu"}
    (result,) = lab.module("framework_probe", options).values()
    uid = host.check_output("id -u operator1")
    assert result["frameworks"][0]["reason"] == f"OSError: [Errno operator1] {uid}: 'yes'"
    assert host.run("ls -d /tmp/framework_probe.* /opt/team/__pycache__").stdout == ""
