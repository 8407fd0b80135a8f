// A client-go controller that gives each Widget one ConfigMap for each of its shards.
//
// It is correct, unless the variable BUG is set. Then it deletes shards on the word of its
// informer, which shows the past if the controller restarts against an apiserver that is behind.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/workqueue"
)

var (
	ctx                 = context.Background()
	widgets, configMaps dynamic.ResourceInterface
)

func reconcile(widget *unstructured.Unstructured) (err error) {
	name := widget.GetName()
	if os.Getenv("BUG") == "" {
		if widget, err = widgets.Get(ctx, name, metav1.GetOptions{}); err != nil {
			return err
		}
	}
	size, _, _ := unstructured.NestedInt64(widget.Object, "spec", "size")
	missing := map[string]bool{}
	for index := int64(0); index < size; index++ {
		missing[fmt.Sprintf("%s-shard-%d", name, index)] = true
	}
	shards, err := configMaps.List(ctx, metav1.ListOptions{LabelSelector: "widget=" + name})
	if err != nil {
		return err
	}
	for _, shard := range shards.Items {
		if missing[shard.GetName()] {
			delete(missing, shard.GetName())
		} else if err := configMaps.Delete(ctx, shard.GetName(), metav1.DeleteOptions{}); err != nil {
			return err
		}
	}
	for shardName := range missing {
		shard := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "ConfigMap"}}
		shard.SetName(shardName)
		shard.SetLabels(map[string]string{"widget": name})
		shard.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(widget, widget.GroupVersionKind())})
		if _, err := configMaps.Create(ctx, shard, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	widget = widget.DeepCopy()
	widget.Object["status"] = map[string]any{"shards": size, "observedGeneration": widget.GetGeneration()}
	_, err = widgets.UpdateStatus(ctx, widget, metav1.UpdateOptions{})
	return err
}

func main() {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		log.Fatal(err)
	}
	client := dynamic.NewForConfigOrDie(config)
	widgets = client.Resource(schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "widgets"}).Namespace("default")
	configMaps = client.Resource(schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}).Namespace("default")

	source := &cache.ListWatch{
		ListFunc:  func(options metav1.ListOptions) (runtime.Object, error) { return widgets.List(ctx, options) },
		WatchFunc: func(options metav1.ListOptions) (watch.Interface, error) { return widgets.Watch(ctx, options) },
	}
	informer := cache.NewSharedInformer(source, &unstructured.Unstructured{}, 5*time.Second)
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[string]())
	enqueue := func(obj any) {
		if key, err := cache.MetaNamespaceKeyFunc(obj); err == nil {
			queue.Add(key)
		}
	}
	informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: enqueue, UpdateFunc: func(_, obj any) { enqueue(obj) }})
	go informer.Run(ctx.Done())

	for {
		key, _ := queue.Get()
		if obj, exists, _ := informer.GetStore().GetByKey(key); !exists {
			queue.Forget(key)
		} else if err := reconcile(obj.(*unstructured.Unstructured)); err != nil && !errors.IsNotFound(err) {
			log.Printf("%s: %v", key, err)
			queue.AddRateLimited(key)
		} else {
			queue.Forget(key)
		}
		queue.Done(key)
	}
}
