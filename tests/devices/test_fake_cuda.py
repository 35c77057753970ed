import subprocess
import sys
from pathlib import Path


def test_no_job_mixes_devices_and_no_training_step_waits():
    """Run jobs.py in a subprocess, because torch cannot unregister a device."""
    jobs = Path(__file__).with_name("jobs.py")
    options = ["-q", "-p", "no:cacheprovider", "--disable-plugin-autoload"]
    subprocess.run([sys.executable, "-m", "pytest", *options, jobs], check=True)
