package hook

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

// countingIndexer is the store as readers get it. The informer keeps the plain one, so its own
// look-ups do not count. Embedding passes on the methods that newer releases add.
type countingIndexer struct {
	cache.Indexer
	reads *reads
}

func (i *countingIndexer) GetByKey(key string) (item any, exists bool, err error) {
	item, exists, err = i.Indexer.GetByKey(key)
	i.reads.got(key, exists)
	return item, exists, err
}

func (i *countingIndexer) Get(obj any) (item any, exists bool, err error) {
	key, err := cache.DeletionHandlingMetaNamespaceKeyFunc(obj)
	if err != nil {
		return i.Indexer.Get(obj)
	}
	return i.GetByKey(key)
}

func (i *countingIndexer) List() []any {
	items := i.Indexer.List()
	i.reads.listed(allNamespaces, len(items))
	return items
}

func (i *countingIndexer) ListKeys() []string {
	keys := i.Indexer.ListKeys()
	i.reads.listed(allNamespaces, len(keys))
	return keys
}

// Index counts as a list if it is by namespace, since that is how a lister lists one. So do the next two.
func (i *countingIndexer) Index(index string, obj any) ([]any, error) {
	items, err := i.Indexer.Index(index, obj)
	if err != nil {
		return items, err
	}
	if meta, ok := obj.(metav1.Object); ok && index == cache.NamespaceIndex {
		i.reads.listed(meta.GetNamespace(), len(items))
	} else {
		i.reads.lookedUp(index, len(items), func(n int) objectKey { return keyOf(items[n]) })
	}
	return items, nil
}

func (i *countingIndexer) ByIndex(index, value string) ([]any, error) {
	items, err := i.Indexer.ByIndex(index, value)
	if err != nil {
		return items, err
	}
	if index == cache.NamespaceIndex {
		i.reads.listed(value, len(items))
	} else {
		i.reads.lookedUp(index, len(items), func(n int) objectKey { return keyOf(items[n]) })
	}
	return items, nil
}

func (i *countingIndexer) IndexKeys(index, value string) ([]string, error) {
	keys, err := i.Indexer.IndexKeys(index, value)
	if err != nil {
		return keys, err
	}
	if index == cache.NamespaceIndex {
		i.reads.listed(value, len(keys))
	} else {
		i.reads.lookedUp(index, len(keys), func(n int) objectKey { return splitKey(keys[n]) })
	}
	return keys, nil
}

func keyOf(obj any) objectKey {
	id, _ := identify(obj)
	return id.key
}
