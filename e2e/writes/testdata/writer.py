"""Makes one write of each stale kind with the official Python client.

Usage: writer.py NAMESPACE OLD_VERSION CONTENT
"""
import sys

from kubernetes import client, config

namespace, old_version, content = sys.argv[1:]
config.load_kube_config()
api = client.CoreV1Api()


def config_map(name, **metadata):
    return client.V1ConfigMap(metadata=client.V1ObjectMeta(name=name, **metadata), data={"key": content})


try:
    api.replace_namespaced_config_map("refused", namespace, config_map("refused", resource_version=old_version))
    sys.exit("the update from an old version was accepted")
except client.ApiException as error:
    if error.status != 409:
        raise
api.delete_namespaced_config_map("replaced", namespace)
api.create_namespaced_config_map(namespace, config_map("deleted"))
api.patch_namespaced_config_map("changed", namespace, {"data": {"key": content}})
api.patch_namespaced_config_map("unchanged", namespace, {"data": {"key": content}})
