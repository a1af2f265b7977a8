// The official JavaScript client's informer of a namespace's ConfigMaps. It prints its cache as it changes.
import { CoreV1Api, KubeConfig, makeInformer } from '@kubernetes/client-node';

const namespace = process.argv[2];
const config = new KubeConfig();
config.loadFromDefault();
const api = config.makeApiClient(CoreV1Api);

const informer = makeInformer(config, `/api/v1/namespaces/${namespace}/configmaps`, () =>
  api.listNamespacedConfigMap({ namespace }),
);
const show = () => {
  const held = informer.list().map(({ metadata }) => [metadata.name, { UID: metadata.uid, Version: metadata.resourceVersion }]);
  console.log(JSON.stringify(Object.fromEntries(held)));
};
informer.on('change', () => setImmediate(show));
informer.on('error', () => setTimeout(() => informer.start(), 1000));
await informer.start();
