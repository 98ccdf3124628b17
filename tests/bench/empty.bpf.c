/* Programs that do nothing, to measure what the kernel charges for calling any. */
#include <linux/bpf.h>
#include <linux/pkt_cls.h>

#include <bpf/bpf_helpers.h>

SEC("cgroup_skb/egress")
int egress(void)
{
    return 1;
}

SEC("cgroup_skb/ingress")
int ingress(void)
{
    return 1;
}

SEC("tc")
int filter(void)
{
    return TC_ACT_UNSPEC;
}
