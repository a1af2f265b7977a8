"""Follows a namespace's ConfigMaps as a careful Python controller does, and writes when it is told to.

Usage: resumer.py NAMESPACE OBJECT. It resumes after a broken connection or a 429, and lists after any
other error. It prints "list" and "saw NAME", and for each line of input "wrote" or "failed".
"""
import os
import sys
import threading
import time

import urllib3
from kubernetes import client, config, watch

namespace, target = sys.argv[1:]
config.load_kube_config()
api = client.CoreV1Api()


def say(line):
    os.write(1, f"{line}\n".encode())


def follow():
    version = None
    while True:
        try:
            if version is None:
                listed = api.list_namespaced_config_map(namespace)
                say("list")
                version = listed.metadata.resource_version
                for item in listed.items:
                    say(f"saw {item.metadata.name}")
            for event in watch.Watch().stream(api.list_namespaced_config_map, namespace, timeout_seconds=3600, resource_version=version):
                version = event["object"].metadata.resource_version
                say(f"saw {event['object'].metadata.name}")
        except client.ApiException as error:
            if error.status not in (0, 429):
                version = None
        except urllib3.exceptions.HTTPError:
            pass
        time.sleep(0.2)


threading.Thread(target=follow, daemon=True).start()
for count, seconds in enumerate(sys.stdin):
    try:
        api.patch_namespaced_config_map(target, namespace, {"data": {"n": str(count)}}, _request_timeout=(float(seconds),) * 2)
        say("wrote")
    except (client.ApiException, urllib3.exceptions.HTTPError):
        say("failed")
