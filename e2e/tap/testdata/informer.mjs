// An ordinary informer on the official JavaScript client. It prints each change to a ConfigMap.
import { CoreV1Api, KubeConfig, makeInformer } from '@kubernetes/client-node';

const namespace = process.argv[2];
const config = new KubeConfig();
config.loadFromDefault();
const api = config.makeApiClient(CoreV1Api);

const informer = makeInformer(config, `/api/v1/namespaces/${namespace}/configmaps`, () =>
  api.listNamespacedConfigMap({ namespace }),
);
for (const [verb, type] of Object.entries({ add: 'ADDED', update: 'MODIFIED', delete: 'DELETED' })) {
  informer.on(verb, (object) => console.log(type, object.metadata.name));
}
informer.on('error', () => setTimeout(() => informer.start(), 1000));
await informer.start();
