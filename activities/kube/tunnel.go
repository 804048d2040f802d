package kube

import (
	"net"
	"net/http"
	"net/url"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"
	streamspdy "k8s.io/streaming/pkg/httpstream/spdy"
)

// openTunnel opens a port-forward's connection to the API server. It tries SPDY, which needs the fewest permissions, and then
// WebSocket, which passes more proxies.
func (c *Cluster) openTunnel(pod *corev1.Pod) (httpstream.Connection, error) {
	address := c.Typed.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("portforward").URL()
	tunnel, err := tunnelOverSPDY(c.config, address)
	if err == nil {
		return tunnel, nil
	}
	if tunnel, second := tunnelOverWebSocket(c.config, address); second == nil {
		return tunnel, nil
	}
	return nil, err
}

func tunnelOverSPDY(config *rest.Config, address *url.URL) (httpstream.Connection, error) {
	secure, err := rest.TLSConfigFor(config)
	if err != nil {
		return nil, err
	}
	upgrader, err := streamspdy.NewRoundTripperWithConfig(streamspdy.RoundTripperConfig{
		TLS: secure, Proxier: config.Proxy, PingPeriod: 5 * time.Second,
	})
	if err != nil {
		return nil, err
	}
	upgrader.Dialer = &net.Dialer{Timeout: dialTimeout}
	authenticated, err := rest.HTTPWrappersForConfig(config, upgrader)
	if err != nil {
		return nil, err
	}
	client := &http.Client{Transport: authenticated}
	dialer := spdy.NewDialerForStreaming(spdy.NewUpgraderForStreaming(upgrader), client, http.MethodPost, address)
	tunnel, _, err := dialer.Dial(portforward.PortForwardProtocolV1Name)
	return tunnel, err
}

func tunnelOverWebSocket(config *rest.Config, address *url.URL) (httpstream.Connection, error) {
	dialer, err := portforward.NewSPDYOverWebsocketDialerForStreaming(address, config)
	if err != nil {
		return nil, err
	}
	tunnel, _, err := dialer.Dial(portforward.PortForwardProtocolV1Name)
	return tunnel, err
}
