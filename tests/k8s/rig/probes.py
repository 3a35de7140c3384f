"""The actions of probes and lifecycle hooks."""

import contextlib
import http.client
import socket
import ssl
import subprocess


def port_number(containers, port):
    named = {each.get("name"): each["containerPort"] for spec in containers for each in spec.get("ports", [])}
    return port if isinstance(port, int) else named.get(port)


def succeeds(action, container, seconds):
    with contextlib.suppress(OSError, http.client.HTTPException, subprocess.TimeoutExpired):
        if "exec" in action:
            return container.exec(action["exec"]["command"], seconds).returncode == 0
        target = action.get("httpGet") or action["tcpSocket"]
        address = container.pod.ip, port_number([container.spec], target["port"])
        if address[1] is None:
            return False
        if "httpGet" in action:
            return 200 <= _http_status(target, address, seconds) < 400
        with socket.create_connection(address, seconds):
            return True
    return False


def _http_status(target, address, seconds):
    if target["scheme"] == "HTTPS":
        unverified = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        unverified.check_hostname, unverified.verify_mode = False, ssl.CERT_NONE  # as a kubelet does
        connection = http.client.HTTPSConnection(*address, timeout=seconds, context=unverified)
    else:
        connection = http.client.HTTPConnection(*address, timeout=seconds)
    headers = {"User-Agent": "kube-probe/1.34", "Accept": "*/*", "Connection": "close"}
    headers |= {each["name"]: each["value"] for each in target.get("httpHeaders", [])}
    with contextlib.closing(connection):
        connection.request("GET", target["path"], headers=headers)
        response = connection.getresponse()
        response.read(10240)
        return response.status
