// kubernetes-fluent-client's watcher of a namespace's ConfigMaps. It prints its cache as it changes.
// Usage: fluent.mjs NAMESPACE SECONDS, where SECONDS is the time between the lists that refill the cache.
import { K8s, kind } from 'kubernetes-fluent-client';

const [namespace, seconds] = process.argv.slice(2);
// The watcher's own cache is private. It is keyed by UID, and every change to it comes here.
const cache = new Map();
const apply = ({ metadata }, phase) => {
  if (phase === 'DELETED') {
    cache.delete(metadata.uid);
  } else if (phase === 'ADDED' || phase === 'MODIFIED') {
    cache.set(metadata.uid, [metadata.name, { UID: metadata.uid, Version: metadata.resourceVersion }]);
  }
  console.log(JSON.stringify(Object.fromEntries(cache.values())));
};
const watcher = K8s(kind.ConfigMap)
  .InNamespace(namespace)
  .Watch(apply, { relistIntervalSec: Number(seconds), resyncDelaySec: 1 });
watcher.events.on('reconnect', () => console.error('retrying'));
await watcher.start();
