"""The lab's programs: their settings and their commands. All their files lie in the working folder."""

import os
import subprocess

from benchmarks.lab import plan

NEEDED = "ip nft timeout tcpdump openssl nginx haproxy unbound chronyd rsyslogd rsync iperf3 ffmpeg"
BACKUP_BYTES, BACKUP_KB_PER_SECOND = 60 << 20, 2000

SERVERS = {
    "nginx": ("servers", "nginx", "-p", ".", "-e", "stderr", "-c", "nginx.conf"),
    "haproxy": ("balancer", "haproxy", "-db", "-f", "haproxy.cfg"),
    "unbound": ("servers", "unbound", "-d", "-c", "unbound.conf"),
    # With -x, chronyd leaves the machine's clock alone.
    "chronyd": ("servers", "chronyd", "-d", "-x", "-u", "root", "-f", "chrony.conf"),
    "rsyslogd": ("servers", "rsyslogd", "-n", "-i", "NONE", "-f", "rsyslog.conf"),
    "rsync": ("servers", "rsync", "--daemon", "--no-detach", "--config=rsyncd.conf"),
    "iperf3": ("servers", "iperf3", "--server", "--bind", plan.SPEED_TEST),
}


def _settings(folder):
    temporary = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    yield (
        "nginx.conf",
        [
            "daemon off; master_process off; pid nginx.pid; events { worker_connections 2000; }",
            "http { access_log off; server { listen 8080; root site; }",
            *(f"{kind}_temp_path temporary;" for kind in temporary),
            "}",
        ],
    )
    yield (
        "haproxy.cfg",
        [
            "global\n maxconn 2000\n nbthread 1",
            "defaults\n mode http\n timeout connect 2s\n timeout client 15s\n timeout server 15s",
            f"frontend site\n bind {plan.BALANCER}:80\n bind {plan.BALANCER}:443 ssl crt site.crt",
            " default_backend pages",
            "backend pages\n option httpchk GET /0",
            *(f" server page{at} {host}:8080 check inter 250ms" for at, host in enumerate(plan.BACKENDS)),
            # A plain TCP check connects and resets, which looks much like an attack.
            "backend ports",
            *(f" server port{at} {host}:8080 check inter 80ms" for at, host in enumerate(plan.BACKENDS)),
        ],
    )
    yield (
        "unbound.conf",
        [
            f"server:\n interface: {plan.DNS}\n access-control: {plan.CLIENTS} allow\n use-syslog: no",
            f' username: ""\n chroot: ""\n pidfile: ""\n directory: "{folder}"\n module-config: "iterator"',
            ' local-zone: "." static',
            *(f' local-data: "{name} A 192.0.2.{at}"' for at, name in enumerate(plan.NAMES)),
        ],
    )
    yield (
        "chrony.conf",
        [
            f"bindaddress {plan.NTP}\nallow {plan.CLIENTS}\nlocal stratum 3",
            f"cmdport 0\nbindcmdaddress /\npidfile {folder}/chrony.pid",
        ],
    )
    yield (
        "rsyslog.conf",
        [
            f'module(load="imudp")\ninput(type="imudp" address="{plan.SYSLOG}" port="514")',
            'global(net.enableDNS="off")\naction(type="omfile" file="/dev/null")',
        ],
    )
    yield (
        "rsyncd.conf",
        [
            f"address = {plan.BACKUP}\nuse chroot = no\nreverse lookup = no\nlog file = /dev/null",
            f"[store]\npath = {folder}/store\nread only = no\nuid = {os.getuid()}\ngid = {os.getgid()}",
        ],
    )


def prepare(folder):
    for name, lines in _settings(folder):
        (folder / name).write_text("\n".join(lines) + "\n")
    for name in ("site", "store"):
        (folder / name).mkdir()
    for page in range(plan.PAGES):
        (folder / "site" / str(page)).write_bytes(os.urandom(round(400 * 1.5**page)))
    (folder / "archive").write_bytes(os.urandom(BACKUP_BYTES))
    certificate = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=lab "
        "-addext subjectAltName=DNS:www.lab.example -keyout site.crt.key -out site.crt"
    )
    subprocess.run(certificate.split(), cwd=folder, check=True, capture_output=True)


def client(number):
    return str(plan.CLIENTS[100 + 517 * number])


def backup(number, source):
    options = ["--recursive", "--ignore-times", "--whole-file", f"--bwlimit={BACKUP_KB_PER_SECOND}"]
    store = f"rsync://{plan.BACKUP}/store/{source}-{number}"
    return ("clients", "rsync", *options, "--contimeout=10", f"--address={client(number)}", source, store)


def speed_test(*options):
    return ("clients", "iperf3", "--client", plan.SPEED_TEST, "--bind", client(0), "--time", "12", *options)


def calls(numbers, seconds):
    """One command for each end of some G.711 calls, from four carriers."""
    tone = f"sine=sample_rate=8000:samples_per_frame=160:duration={seconds}"
    ends = [((client(call % 4), 20_000 + 2 * call), (plan.VOICE, 10_000 + 2 * call)) for call in numbers]
    for host, pairs in (("clients", ends), ("servers", [pair[::-1] for pair in ends])):
        outputs = "|".join(
            f"[f=rtp]rtp://{far}:{far_port}?localaddr={near}&localrtpport={near_port}"
            for (near, near_port), (far, far_port) in pairs
        )
        source = ("-re", "-f", "lavfi", "-i", tone, "-map", "0", "-c:a", "pcm_mulaw")
        yield (host, "ffmpeg", "-loglevel", "error", *source, "-f", "tee", outputs)
