"""Marks each Widget as ready, with the official Python client.

The bug: it takes its watch to last for ever. With --corrected it lists and watches again.
"""
import sys
import threading
import time

from kubernetes import client, config, watch

config.load_kube_config()
api = client.CustomObjectsApi()
widgets = ("example.com", "v1", "default", "widgets")


def reconcile(widget):
    if "status" not in widget:
        api.patch_namespaced_custom_object_status(*widgets, widget["metadata"]["name"], {"status": {"phase": "Ready"}})


while True:
    try:
        listed = api.list_namespaced_custom_object(*widgets)
        for widget in listed["items"]:
            reconcile(widget)
        since = listed["metadata"]["resourceVersion"]
        for event in watch.Watch().stream(api.list_namespaced_custom_object, *widgets, resource_version=since, timeout_seconds=3600):
            if event["type"] != "DELETED":
                reconcile(event["object"])
    except client.ApiException as error:
        print("the API server answered", error.status, flush=True)
    if "--corrected" not in sys.argv:
        threading.Event().wait()
    time.sleep(0.2)
