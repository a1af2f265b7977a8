"""Watches a namespace's ConfigMaps with the official Python client, and prints each change.

Usage: informer.py NAMESPACE MODE. "list" lists and then watches, "stream" watches from no version,
and "once" is "list" with the common bug of never watching again after an error.
"""
import sys
import threading

from kubernetes import client, config, watch

namespace, mode = sys.argv[1:]
config.load_kube_config()
api = client.CoreV1Api()

while True:
    since = {}
    if mode != "stream":
        listed = api.list_namespaced_config_map(namespace)
        for item in listed.items:
            print("ADDED", item.metadata.name, flush=True)
        since["resource_version"] = listed.metadata.resource_version
    try:
        # With a timeout the library reports a 410 at once, instead of trying the same version again.
        for event in watch.Watch().stream(api.list_namespaced_config_map, namespace, timeout_seconds=3600, **since):
            print(event["type"], event["object"].metadata.name, flush=True)
    except client.ApiException as error:
        print("ERROR", error.status, flush=True)
    if mode == "once":
        threading.Event().wait()
