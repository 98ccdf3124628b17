/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The two ways in which TC turns a packet around: as a reset, and as a question to the resolver. */
#pragma once

#include <linux/pkt_cls.h>

#include "bpf/packet.h"

/* Marks a packet that egress turned back. A mark does not cross into a namespace from outside. */
#define TURNED_BACK_MARK 0x77656972

INLINE __u16 checksum_fold(__u32 sum)
{
    sum = (sum & 0xffff) + (sum >> 16);
    return ~(sum + (sum >> 16));
}

/* Swaps the packet's ends in the link header, in `packet`'s copy of the IP header, and nowhere
 * else. */
static __attribute__((noinline)) int swap_ends(struct __sk_buff *skb, struct packet *packet,
                                               __u32 link_size)
{
    if (packet->is_ipv6) {
        __u64 *ends = (__u64 *)&packet->ipv6.saddr;
        __u64 high = ends[0], low = ends[1];

        ends[0] = ends[2];
        ends[1] = ends[3];
        ends[2] = high;
        ends[3] = low;
    } else {
        __be32 source = packet->ipv4.saddr;

        packet->ipv4.saddr = packet->ipv4.daddr;
        packet->ipv4.daddr = source;
    }
    if (!link_size)
        return 0;

    __u8 link[24] __attribute__((aligned(8))) = {0};

    /* destination, source -> source, destination */
    if (bpf_skb_load_bytes(skb, 0, link, 2 * ETH_ALEN) ||
        bpf_skb_load_bytes(skb, 0, link + 2 * ETH_ALEN, ETH_ALEN))
        return -1;
    return bpf_skb_store_bytes(skb, 0, link + ETH_ALEN, 2 * ETH_ALEN, 0);
}

/*
 * Writes `packet`'s IP and TCP headers, bare of options, with their checksums. The room that IP
 * options took stays as payload, since the kernel keeps the old checksum's place in mind.
 */
static __attribute__((noinline)) int store_bare_segment(struct __sk_buff *skb,
                                                        struct packet *packet, __u32 link_size)
{
    const __u32 tcp_size = sizeof(packet->transport);
    __u32 size = packet->transport_offset + tcp_size;
    __u32 ip_size = packet_bare_header_size(packet);

    if (packet->is_ipv6) {
        packet->ipv6.nexthdr = IPPROTO_TCP;
        packet->ipv6.payload_len = bpf_htons(size - sizeof(packet->ipv6));
        packet->ipv6.hop_limit = IPDEFTTL;
    } else {
        packet->ipv4.ihl = sizeof(packet->ipv4) / 4;
        packet->ipv4.tot_len = bpf_htons(size);
        packet->ipv4.ttl = IPDEFTTL;
        packet->ipv4.check = 0;
        packet->ipv4.check =
            checksum_fold(bpf_csum_diff(NULL, 0, (__be32 *)&packet->ipv4, sizeof(packet->ipv4), 0));
    }
    packet->transport.header_words = tcp_size / 4 << 4;
    packet->transport.window = packet->transport.checksum = packet->transport.urgent = 0;

    /*
     * In two parts, since a device that completes the checksum must get the first part alone. The
     * ffff of a mapped IPv4 address adds nothing to a one's complement sum.
     */
    __u32 pseudo = bpf_csum_diff(NULL, 0, WORDS(&packet->source), 2 * sizeof(packet->source),
                                 bpf_htons(IPPROTO_TCP + tcp_size));
    __u32 header = bpf_csum_diff(NULL, 0, (__be32 *)&packet->transport, tcp_size, 0);
    __u32 checksum = link_size + ip_size + __builtin_offsetof(struct transport_header, checksum);

    return bpf_skb_store_bytes(skb, link_size, &packet->ipv6, ip_size, 0) ||
           bpf_skb_store_bytes(skb, link_size + ip_size, &packet->transport, tcp_size, 0) ||
           bpf_l4_csum_replace(skb, checksum, 0, pseudo, BPF_F_PSEUDO_HDR) ||
           bpf_l4_csum_replace(skb, checksum, 0, header, 0);
}

INLINE void swap_ports(struct transport_header *transport)
{
    __be16 source = transport->source;

    transport->source = transport->destination;
    transport->destination = source;
}

/*
 * Replaces an outgoing segment with a reset for its sender and, if `to_server` is set,
 * one for the server. Returns TC's verdict on what is left.
 */
INLINE int reset(struct __sk_buff *skb, struct packet *packet, int to_server, __u32 server_sequence)
{
    struct transport_header *tcp = &packet->transport;
    __u32 link_size = skb->len - packet->size;
    __u32 after_syn = bpf_ntohl(tcp->sequence) + 1;

    if (link_size > ETH_HLEN ||
        bpf_skb_change_tail(skb, link_size + packet->transport_offset + sizeof(*tcp), 0))
        return TC_ACT_SHOT;

    /* RFC 9293 section 3.10.7.1. */
    tcp->sequence = tcp->acknowledged;
    tcp->acknowledged = tcp->flags & TCP_ACK ? 0 : bpf_htonl(after_syn);
    tcp->flags = tcp->flags & TCP_ACK ? TCP_RST : TCP_RST | TCP_ACK;
    swap_ports(tcp);
    if (swap_ends(skb, packet, link_size) || store_bare_segment(skb, packet, link_size))
        return TC_ACT_SHOT;
    /* Only a probe is on loopback, and a probe sends nothing. */
    if (skb->ifindex != WEIR_LOOPBACK_INDEX)
        bpf_clone_redirect(skb, skb->ifindex, BPF_F_INGRESS);
    if (!to_server)
        return TC_ACT_SHOT;

    tcp->sequence = bpf_htonl(server_sequence);
    swap_ports(tcp);
    if (swap_ends(skb, packet, link_size) || store_bare_segment(skb, packet, link_size))
        return TC_ACT_SHOT;
    return TC_ACT_UNSPEC;
}

/*
 * Sockets in other cgroups, such as a pod's other containers, never meet the hooks that send port
 * 53 to the resolver. Their question is turned back here, with its addresses swapped, so that it
 * reaches the resolver as if from the server that was asked. The answer is turned back the same
 * way. Swapping changes no checksum, and no state is needed.
 */
static __attribute__((noinline)) int hairpin(struct __sk_buff *skb, struct packet *packet)
{
    int is_answer = packet_source_port(packet) == WEIR_HAIRPIN_PORT;
    __be16 old_port = bpf_htons(is_answer ? WEIR_HAIRPIN_PORT : WEIR_DNS_PORT);
    __u64 new_port = bpf_htons(is_answer ? WEIR_DNS_PORT : WEIR_HAIRPIN_PORT);
    __u32 link_size = skb->len - packet->size;
    __u32 transport = link_size + packet->transport_offset;
    int is_udp = packet->protocol == IPPROTO_UDP;
    __u32 checksum =
        is_udp ? UDP_CHECKSUM_OFFSET : __builtin_offsetof(struct transport_header, checksum);

    if (link_size > ETH_HLEN || packet->is_irregular || swap_ends(skb, packet, link_size))
        return TC_ACT_SHOT;
    if (bpf_skb_store_bytes(skb, link_size, &packet->ipv6, packet_bare_header_size(packet), 0))
        return TC_ACT_SHOT;
    if (bpf_skb_store_bytes(skb, transport + (is_answer ? 0 : 2), &new_port, sizeof(__be16), 0) ||
        bpf_l4_csum_replace(skb, transport + checksum, old_port, new_port,
                            sizeof(__be16) | (is_udp ? BPF_F_MARK_MANGLED_0 : 0)))
        return TC_ACT_SHOT;
    skb->mark = TURNED_BACK_MARK;
    return bpf_redirect(skb->ifindex, BPF_F_INGRESS);
}
