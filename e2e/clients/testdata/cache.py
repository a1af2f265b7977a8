"""Caches a namespace's ConfigMaps with the official Python client, and prints the cache as it changes.

Usage: cache.py NAMESPACE MODE. "list" lists and then watches from that version. "bare" loops on
watches from no version, and removes an object only when it is told of its deletion.
In either mode, an object named "block" makes the handler hang.
"""
import json
import sys
import threading
import time

from kubernetes import client, config, watch

namespace, mode = sys.argv[1:]
config.load_kube_config()
api = client.CoreV1Api()
cache = {}


def identify(item):
    return {"UID": item.metadata.uid, "Version": item.metadata.resource_version}


def follow(**options):
    """Applies the events of one watch, and returns the last version."""
    version = options.get("resource_version")
    for event in watch.Watch().stream(api.list_namespaced_config_map, namespace, timeout_seconds=3600, **options):
        item = event["object"]
        if event["type"] == "DELETED":
            cache.pop(item.metadata.name, None)
        else:
            cache[item.metadata.name] = identify(item)
        print(json.dumps(cache), flush=True)
        version = item.metadata.resource_version
        if item.metadata.name == "block":
            threading.Event().wait()
    return version


def list_and_follow():
    listed = api.list_namespaced_config_map(namespace)
    cache.clear()
    cache.update({item.metadata.name: identify(item) for item in listed.items})
    print(json.dumps(cache), flush=True)
    version = listed.metadata.resource_version
    while True:
        version = follow(resource_version=version)


while True:
    try:
        if mode == "list":
            list_and_follow()
        else:
            follow()
    except Exception as error:  # whatever went wrong, such a loop starts over
        print(error, file=sys.stderr, flush=True)
        time.sleep(1)
