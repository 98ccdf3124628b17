/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * The entry points. docs/architecture.md describes how they work together.
 *
 * The loader picks one of two sets of packet programs. With a trustworthy TC hook, weir_tc_* hold
 * the hello gate and weir_egress and weir_ingress close the interfaces that TC has not reached.
 * Without one, weir_gate_* hold the gate in the cgroup, and only the proxy connects out.
 */

#include "bpf/dial.h"
#include "bpf/rewrite.h"

char licence[] SEC("license") = "Dual MIT/GPL";

/* Sockets */

SEC("cgroup/sock_create")
int weir_create(struct bpf_sock *socket)
{
    if ((socket->type == SOCKET_STREAM && socket->protocol == IPPROTO_TCP) ||
        (socket->type == SOCKET_DATAGRAM && socket->protocol == IPPROTO_UDP))
        return 1;

    /* Go tries MPTCP for every listener, and falls back. */
    if (socket->protocol == IPPROTO_MPTCP)
        return drop(REASON_PROTOCOL);

    struct weir_config *config = map_at(&weir_config, 0);

    if (!config)
        return 0;

    struct weir_event *event = report_begin(REASON_PROTOCOL);

    if (!event)
        return 0;
    identify_process(config, &event->process);
    event->peer = (struct weir_peer){0};
    event->is_proxy = 0;
    event->name[0] = '\0';
    bpf_ringbuf_submit(event, 0);
    return 0;
}

SEC("cgroup/connect4")
int weir_connect4(struct bpf_sock_addr *call)
{
    return dial(call, 0, 1);
}

SEC("cgroup/connect6")
int weir_connect6(struct bpf_sock_addr *call)
{
    return dial(call, 1, 1);
}

SEC("cgroup/sendmsg4")
int weir_sendmsg4(struct bpf_sock_addr *call)
{
    return dial(call, 0, 0);
}

SEC("cgroup/sendmsg6")
int weir_sendmsg6(struct bpf_sock_addr *call)
{
    return dial(call, 1, 0);
}

SEC("cgroup/recvmsg4")
int weir_recvmsg4(struct bpf_sock_addr *call)
{
    return undo_redirect(call, 0);
}

SEC("cgroup/recvmsg6")
int weir_recvmsg6(struct bpf_sock_addr *call)
{
    return undo_redirect(call, 1);
}

SEC("cgroup/getpeername4")
int weir_peername4(struct bpf_sock_addr *call)
{
    return undo_redirect(call, 0);
}

SEC("cgroup/getpeername6")
int weir_peername6(struct bpf_sock_addr *call)
{
    return undo_redirect(call, 1);
}

/* Hands a connection to any port of a stand-in address to the proxy, with its address intact. */
SEC("sk_lookup")
int weir_stand_in(struct bpf_sk_lookup *lookup)
{
    if (lookup->protocol != IPPROTO_TCP || !is_stand_in(lookup->local_ip4))
        return SK_PASS;

    struct bpf_sock *listener = map_at(&weir_listener, 0);

    if (!listener)
        return SK_PASS;
    bpf_sk_assign(lookup, listener, 0);
    bpf_sk_release(listener);
    return SK_PASS;
}

/* Packets, in the cgroup */

/* The verifier must see that the result is 0 or 1. */
INLINE int cgroup_verdict(int action)
{
    return (int)masked(action == ACTION_PASS, 1);
}

/*
 * The packet's own destination counts here. The kernel sends what is addressed to 0.0.0.0 to the
 * socket's own address, and a socket may be older than the lock.
 */
INLINE int goes_to_foreign_resolver(struct __sk_buff *skb, const struct bpf_sock *socket)
{
    __u64 ends = 0;

    if (socket->dst_port == bpf_htons(WEIR_DNS_PORT))
        return 1;
    return skb->protocol == bpf_htons(ETH_P_IP) &&
           (packet_load(skb, __builtin_offsetof(struct iphdr, saddr), &ends, sizeof(ends)) ||
            is_foreign_resolver(ends >> 32));
}

/* Loopback is open, except for DNS. */
INLINE int loopback_verdict(struct __sk_buff *skb, const struct bpf_sock *socket, int is_proxy)
{
    /* In a container anyone may bind port 53, on any IPv6 address, and pose as weir's upstream. */
    if (socket->src_port == WEIR_DNS_PORT && bpf_get_socket_uid(skb) != 0)
        return drop(REASON_DNS);
    if (!is_proxy && goes_to_foreign_resolver(skb, socket))
        return drop(REASON_DNS);
    return 1;
}

INLINE int loopback_egress(struct __sk_buff *skb, const struct bpf_sock *socket,
                           struct weir_flow *flow)
{
    if (!loopback_verdict(skb, socket, flow->is_proxy))
        return 0;

    /* A client's port is not known before its first packet. */
    if (flow->wants_client_entry) {
        __u64 key = socket->protocol | socket->src_port << 16; /* struct weir_client_key */

        bpf_map_update_elem(&weir_clients, &key, &flow->process, BPF_ANY);
        flow->wants_client_entry = 0;
    }
    return 1;
}

/* What a socket may receive from outside. An established one is held by its egress. */
INLINE int socket_ingress(struct __sk_buff *skb, struct bpf_sock *socket, int has_hairpin)
{
    if (socket->type == SOCKET_STREAM && socket->state != BPF_TCP_LISTEN)
        return 1;
    if (has_hairpin && socket->src_port == WEIR_HAIRPIN_PORT &&
        map_at(&weir_devices, skb->ingress_ifindex))
        return 1;
    if (socket->type == SOCKET_STREAM)
        return is_inbound_port(socket->src_port) ? 1 : drop(REASON_INBOUND);

    struct weir_flow *flow = flow_of(socket, 0);

    return flow && flow->is_proxy && flow->state != FLOW_LOCAL ? 1 : drop(REASON_INBOUND);
}

SEC("cgroup_skb/egress")
int weir_egress(struct __sk_buff *skb)
{
    struct bpf_sock *socket = socket_of(skb);

    if (!socket)
        return 0;
    if (skb->ifindex == WEIR_LOOPBACK_INDEX) {
        struct weir_flow *flow = flow_of(socket, 0);

        return flow ? loopback_egress(skb, socket, flow) : loopback_verdict(skb, socket, 0);
    }
    if (!map_at(&weir_devices, skb->ifindex))
        return socket->protocol == IPPROTO_ICMPV6 ? 1 : drop(REASON_UNGATED_DEVICE);

    /* TC judges TCP, because it can answer with a reset. From here, an error reaches send(). */
    if (socket->type == SOCKET_STREAM || socket->src_port == WEIR_HAIRPIN_PORT)
        return 1;

    struct packet packet = {0};

    if (packet_read(skb, &packet))
        return drop(REASON_PACKET);

    struct weir_flow *flow = flow_of(socket, 0);

    return cgroup_verdict(flow ? judge_datagram(flow, &packet) : judge_unowned(&packet, 0));
}

SEC("cgroup_skb/ingress")
int weir_ingress(struct __sk_buff *skb)
{
    struct bpf_sock *socket = socket_of(skb);

    if (!socket)
        return 0;
    return skb->ingress_ifindex == WEIR_LOOPBACK_INDEX || socket_ingress(skb, socket, 1);
}

SEC("cgroup_skb/egress")
int weir_gate_out(struct __sk_buff *skb)
{
    struct weir_config *config = map_at(&weir_config, 0);

    if (!config)
        return 0;

    struct bpf_sock *socket = socket_of(skb);

    if (!socket)
        return 0;

    struct weir_flow *flow = flow_of(socket, 0);
    struct packet packet = {0};

    /* Every connection made under the lock has met connect(), and so has a flow. */
    if (!flow) {
        if (skb->ifindex == WEIR_LOOPBACK_INDEX)
            return loopback_verdict(skb, socket, 0);
        return packet_read(skb, &packet) ? drop(REASON_PACKET)
                                         : cgroup_verdict(judge_unowned(&packet, 0));
    }

    /* The proxy's connections to this host are gated like any other, and so are probes. */
    if (skb->ifindex == WEIR_LOOPBACK_INDEX &&
        (flow->state == FLOW_LOCAL || !(flow->is_proxy || is_probe(socket))))
        return loopback_egress(skb, socket, flow);
    if (packet_read(skb, &packet))
        return drop(REASON_PACKET);
    return cgroup_verdict(egress(skb, config, flow, &packet, 0));
}

SEC("cgroup_skb/ingress")
int weir_gate_in(struct __sk_buff *skb)
{
    struct bpf_sock *socket = socket_of(skb);

    if (!socket)
        return 0;

    struct weir_flow *flow = flow_of(socket, 0);

    if (!flow || flow->state != FLOW_GATED)
        return skb->ingress_ifindex == WEIR_LOOPBACK_INDEX || socket_ingress(skb, socket, 0);

    struct packet packet = {0};

    if (packet_read(skb, &packet) || packet.protocol != IPPROTO_TCP)
        return drop(REASON_PACKET);
    return !packet_payload_size(&packet) || gate_server(skb, &packet, flow, 0);
}

/* Packets, on the interfaces */

/*
 * Without CAP_PERFMON, each first store to the stack is followed by a barrier, so the headers go
 * here. TC programs do not interrupt each other, but they can interrupt a probe.
 */
#define RECENT_FLOWS 16

struct tc_memory {
    struct packet packet;
    /* The ports and next sequence number of incoming streams that the gate is done with. */
    __u64 ungated[RECENT_FLOWS];
};

PER_CPU(struct tc_memory, 2) weir_packet SEC(".maps");

INLINE struct packet *tc_packet(const struct __sk_buff *skb)
{
    return map_at(&weir_packet, skb->ifindex == WEIR_LOOPBACK_INDEX);
}

/* Later filters, such as a CNI plug-in's, still see what weir lets through. */
#define TC_PASS TC_ACT_UNSPEC

INLINE int tc_drop(enum reason reason)
{
    count(reason);
    return TC_ACT_SHOT;
}

INLINE int tc_verdict(int action)
{
    return action == ACTION_PASS ? TC_PASS : TC_ACT_SHOT;
}

INLINE int has_ports(const struct packet *packet)
{
    return packet->protocol == IPPROTO_TCP || packet->protocol == IPPROTO_UDP;
}

/* Decides for a packet with no flow: TC's verdict, or one of these. */
#define TC_HAIRPIN (-2)
#define TC_NEEDS_FLOW (-3)

GLOBAL int tc_unowned(struct packet *packet, int may_have_flow, __u32 uid)
{
    struct weir_config *config = map_at(&weir_config, 0);

    if (!packet || !config)
        return TC_ACT_SHOT;
    if (has_ports(packet) && packet_destination_port(packet) == WEIR_DNS_PORT) {
        /* Docker's resolver asks its upstream from inside the container's namespace, as root. */
        if (config->embedded_dns && uid == 0 && is_running(config))
            return TC_PASS;
        if (config->resolver)
            return TC_HAIRPIN;
    }

    int action = judge_unowned(packet, may_have_flow);

    return action == ACTION_NEEDS_FLOW ? TC_NEEDS_FLOW : tc_verdict(action);
}

INLINE int tc_finish(struct __sk_buff *skb, struct packet *packet, int verdict)
{
    if (verdict == TC_HAIRPIN)
        return hairpin(skb, packet);
    return verdict == TC_PASS ? TC_PASS : TC_ACT_SHOT;
}

SEC("tc")
int weir_tc_out(struct __sk_buff *skb)
{
    struct weir_config *config = map_at(&weir_config, 0);

    if (!config)
        return TC_ACT_SHOT;

    struct packet *packet = tc_packet(skb);

    if (!packet)
        return TC_ACT_SHOT;
    if (packet_read(skb, packet)) {
        /* The kernel's own ARP has no socket. */
        if (skb->protocol == bpf_htons(ETH_P_ARP) && !skb->sk)
            return TC_PASS;
        return tc_drop(REASON_PACKET);
    }

    FORGET();
    if (packet_source_port(packet) == WEIR_HAIRPIN_PORT && has_ports(packet) && config->resolver)
        return hairpin(skb, packet);

    struct bpf_sock *socket = socket_of(skb);

    if (!socket)
        return tc_finish(skb, packet, tc_unowned(packet, 0, bpf_get_socket_uid(skb)));

    struct weir_flow *flow = flow_of(socket, 0);

    if (!flow) {
        int verdict = tc_unowned(packet, may_have_flow(socket), bpf_get_socket_uid(skb));

        if (verdict != TC_NEEDS_FLOW)
            return tc_finish(skb, packet, verdict);
        if (!(flow = flow_of(socket, BPF_SK_STORAGE_GET_F_CREATE)))
            return tc_drop(REASON_OVERLOADED);
    }

    if (packet_is_syn(packet))
        packet_note_multipath(skb, packet);
    FORGET();

    int action = egress(skb, config, flow, packet, 1);

    if (action != ACTION_RESET_CLIENT && action != ACTION_RESET_BOTH)
        return tc_verdict(action);
    return reset(skb, packet, action == ACTION_RESET_BOTH, flow->first_sequence + flow->judged);
}

/*
 * Finding the socket is the dearest thing that a download's packets meet, so a segment that
 * continues an ungated stream is spared it. A false match could only keep a flow gated.
 */
INLINE __u64 *tc_ungated(struct packet *packet)
{
    __u64 slot = masked(packet_destination_port(packet) / 2, RECENT_FLOWS - 1);

    return &((struct tc_memory *)packet)->ungated[slot];
}

INLINE __u64 stream_position(const struct packet *packet, __u32 offset)
{
    return pair(*(const __u32 *)&packet->transport, bpf_ntohl(packet->transport.sequence) + offset);
}

/* Lets the gate read a segment for `flow`, which may be NULL. */
INLINE int tc_show_gate(struct __sk_buff *skb, struct packet *packet, struct weir_flow *flow)
{
    if (!flow || flow->state != FLOW_GATED) {
        *tc_ungated(packet) = stream_position(packet, packet_payload_size(packet));
        return TC_PASS;
    }

    struct weir_device *device = map_at(&weir_devices, skb->ifindex);

    return gate_server(skb, packet, flow, device ? device->link_header_size : ETH_HLEN)
               ? TC_PASS
               : TC_ACT_SHOT;
}

INLINE struct bpf_sock *tc_find_socket(struct __sk_buff *skb, struct packet *packet)
{
    /* An IPv6 header's addresses and the ports after it already stand as a tuple. */
    struct bpf_sock_tuple *tuple = (void *)&packet->ipv6.saddr;
    __u32 size = sizeof(tuple->ipv6);

    if (!packet->is_ipv6) {
        tuple->ipv4.saddr = WORDS(&packet->source)[3];
        tuple->ipv4.daddr = WORDS(&packet->destination)[3];
        tuple->ipv4.sport = packet->transport.source;
        tuple->ipv4.dport = packet->transport.destination;
        size = sizeof(tuple->ipv4);
    }
    return bpf_sk_lookup_tcp(skb, tuple, size, BPF_F_CURRENT_NETNS, 0);
}

SEC("tc")
int weir_tc_in(struct __sk_buff *skb)
{
    const __u32 headers_max = 128;
    struct weir_config *config = map_at(&weir_config, 0);

    if (!config)
        return TC_ACT_SHOT;

    struct packet *packet = tc_packet(skb);

    if (!packet)
        return TC_ACT_SHOT;
    if (skb->protocol == bpf_htons(ETH_P_ARP))
        return TC_PASS;
    if (skb->mark == TURNED_BACK_MARK) {
        skb->mark = 0;
        return TC_PASS;
    }

    /* Some drivers leave the headers outside the packet's linear part. */
    if (packet_read(skb, packet)) {
        bpf_skb_pull_data(skb, skb->len < headers_max ? skb->len : headers_max);
        if (packet_read(skb, packet))
            return tc_drop(REASON_PACKET);
    }
    if (ingress(config, packet) != ACTION_PASS)
        return TC_ACT_SHOT;
    if (packet->protocol != IPPROTO_TCP || !packet_payload_size(packet))
        return TC_PASS;
    if (skb->ifindex == WEIR_LOOPBACK_INDEX)
        return tc_show_gate(skb, packet, map_at(&weir_probe, 0));

    __u64 *ungated = tc_ungated(packet);

    if (*ungated == stream_position(packet, 0)) {
        *ungated = stream_position(packet, packet_payload_size(packet));
        return TC_PASS;
    }

    struct bpf_sock *socket = tc_find_socket(skb, packet);

    if (!socket)
        return TC_PASS;

    int verdict = tc_show_gate(skb, packet, bpf_sk_storage_get(&weir_flows, socket, NULL, 0));

    bpf_sk_release(socket);
    return verdict;
}
