package main

// The benchmark's server speaks JSON, so a process in between turns its replies into protobuf.

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/util/json"
)

func startTranscoder(server string) (process *exec.Cmd, url string) {
	process = exec.Command(must(os.Executable()), "transcode", server)
	output := must(process.StdoutPipe())
	check(process.Start())
	must(fmt.Fscanln(output, &url))
	return process, url
}

func transcode(server string) {
	encoder := codecs.WithoutConversion().EncoderForVersion(protobuf.NewSerializer(scheme, scheme), corev1.SchemeGroupVersion)
	convert := func(text []byte) []byte {
		return must(runtime.Encode(encoder, must(runtime.Decode(codecs.UniversalDeserializer(), text))))
	}
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	fmt.Printf("http://%s\n", listener.Addr())
	check(http.Serve(listener, http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
		source := must(http.Get(server + request.RequestURI))
		defer source.Body.Close()
		reply.Header().Set("Content-Type", runtime.ContentTypeProtobuf)
		if !strings.Contains(request.RequestURI, "watch=") {
			reply.Write(convert(must(io.ReadAll(source.Body))))
			return
		}
		// All at once, so that the client does not wake for each event.
		var body strings.Builder
		frames := protobuf.LengthDelimitedFramer.NewFrameWriter(&body)
		for lines := bufio.NewScanner(source.Body); lines.Scan(); {
			var event metav1.WatchEvent
			check(json.Unmarshal(lines.Bytes(), &event))
			event.Object.Raw = convert(event.Object.Raw)
			must(frames.Write(must(event.Marshal())))
		}
		io.WriteString(reply, body.String())
	})))
}
