/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * What TCP's own state says of a packet. One that waited for ARP can outlive its connection, and by
 * then its socket may have made another, or another socket may have its ends.
 */
#pragma once

#include "bpf/packet.h"

/* Only the socket that BPF_PROG_TEST_RUN makes has no type. */
INLINE int is_probe(const struct bpf_sock *socket)
{
    return socket->type == 0;
}

INLINE struct bpf_sock *socket_of(struct __sk_buff *skb)
{
    struct bpf_sock *socket = skb->sk;

    return socket ? bpf_sk_fullsock(socket) : NULL;
}

INLINE struct weir_flow *flow_of(struct bpf_sock *socket, __u64 flags)
{
    if (is_probe(socket))
        return first_of(&weir_probe);
    return bpf_sk_storage_get(&weir_flows, socket, NULL, flags);
}

INLINE int is_connecting(const struct bpf_sock *socket)
{
    return socket->state == BPF_TCP_SYN_SENT || socket->state == BPF_TCP_SYN_RECV;
}

INLINE int is_connected(const struct bpf_sock *socket)
{
    return !is_connecting(socket) && socket->state != BPF_TCP_CLOSE &&
           socket->state != BPF_TCP_LISTEN;
}

/* Whether the socket is waiting for the answer to this SYN. */
INLINE int is_present_syn(struct bpf_sock *socket, const struct packet *packet)
{
    if (is_probe(socket))
        return 1;

    const struct bpf_tcp_sock *tcp = bpf_tcp_sock(socket);

    return tcp && is_connecting(socket) && tcp->snd_una == bpf_ntohl(packet->transport.sequence);
}

/* A socket that has changed between IPv4 and IPv6 keeps its old peer in the other field. */
INLINE int has_peer(const struct bpf_sock *socket, const struct packet *packet)
{
    if (socket->family == SOCKET_FAMILY_IPV4)
        return !packet->is_ipv6 && socket->dst_ip4 == WORDS(&packet->destination)[3];
    return address_equal((const struct weir_address *)socket->dst_ip6, &packet->destination);
}

/*
 * Linux adds an index of the segment size, from 0 to 3, to a SYN cookie. So the cookie is also good
 * for a sequence number that is higher by as much (check_tcp_syn_cookie), and if the stream's first
 * bytes are lost, the server reads it without them.
 */
#define COOKIE_SLACK 3

/*
 * Whether a later segment is of the socket's present connection, and may leave it yet. The cgroup
 * hook comes before the wait for ARP, and has to work through NAT, so only TC compares the address.
 */
INLINE int is_timely(struct bpf_sock *socket, const struct weir_flow *flow,
                     const struct packet *packet, int is_tc)
{
    if (is_probe(socket) || (packet->transport.flags & TCP_RST && !packet_payload_size(packet)))
        return 1;
    if (!is_connected(socket) || (is_tc && !has_peer(socket, packet)))
        return 0;

    __u32 start = bpf_ntohl(packet->transport.sequence) - flow->first_sequence;

    if (start == 0 || start > COOKIE_SLACK)
        return 1;

    const struct bpf_tcp_sock *tcp = bpf_tcp_sock(socket);

    return tcp && tcp->snd_una != flow->first_sequence;
}
