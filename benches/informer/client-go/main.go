// Command client-go runs client-go's informer as a peer in the informer's benchmark. It takes the
// arguments of the Rust clients and prints the same figures. docs/figures.md says how to build it.
package main

import (
	"encoding/json"
	"os"
	goruntime "runtime"
	"strconv"
	"strings"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// As in server.rs.
const firstList, secondList = 10_000_000, 20_000_000

var scheme = runtime.NewScheme()
var codecs = serializer.NewCodecFactory(scheme)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func cpuMillis() float64 {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e6
}

func mebibytes(field string) float64 {
	_, rest, _ := strings.Cut(string(must(os.ReadFile("/proc/self/status"))), field)
	return must(strconv.ParseFloat(strings.Fields(rest)[0], 64)) / 1024
}

func main() {
	check(corev1.AddToScheme(scheme))
	if os.Args[1] == "transcode" {
		transcode(os.Args[2])
		return
	}
	goruntime.GOMAXPROCS(1)
	kind, side, url, count := os.Args[2], os.Args[3], os.Args[4], must(strconv.Atoi(os.Args[5]))
	config := &rest.Config{Host: url, APIPath: "/api", QPS: -1}
	config.GroupVersion, config.NegotiatedSerializer = &corev1.SchemeGroupVersion, codecs.WithoutConversion()
	if side == "go-proto" {
		transcoder, address := startTranscoder(url)
		defer transcoder.Process.Kill()
		config.Host, config.ContentType = address, runtime.ContentTypeProtobuf
	}
	source := cache.NewListWatchFromClient(must(rest.RESTClientFor(config)), strings.ToLower(kind)+"s", "", fields.Everything())
	informer := cache.NewSharedInformer(source, must(scheme.New(corev1.SchemeGroupVersion.WithKind(kind))), 0)
	check(informer.SetTransform(func(object any) (any, error) {
		object.(metav1.Object).SetManagedFields(nil)
		return object, nil
	}))

	// The subscriber reports the end of each phase.
	ends, added := make(chan struct{}), 0
	lastUpdate, lastEvent := strconv.Itoa(firstList+count), strconv.Itoa(secondList+1)
	must(informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(any) {
			if added++; added == count {
				ends <- struct{}{}
			}
		},
		UpdateFunc: func(_, object any) {
			if version := object.(metav1.Object).GetResourceVersion(); version == lastUpdate || version == lastEvent {
				ends <- struct{}{}
			}
		},
	}))
	phase := func() float64 {
		start := cpuMillis()
		<-ends
		return cpuMillis() - start
	}

	idle := mebibytes("VmRSS:")
	go informer.Run(nil)
	sync := phase()
	synced := mebibytes("VmRSS:") - idle
	events := phase()
	check(os.WriteFile("/proc/self/clear_refs", []byte("5"), 0))
	relist := phase()
	peak := mebibytes("VmHWM:") - idle
	if len(informer.GetStore().ListKeys()) != count {
		panic("the cache has the wrong number of objects")
	}
	check(json.NewEncoder(os.Stdout).Encode([]float64{sync, events, relist, synced, peak}))
}
