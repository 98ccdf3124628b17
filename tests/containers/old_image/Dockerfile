# A sandbox from before weir: Squid decides, and iptables lets only Squid out.
FROM squid-base
COPY egress-firewall /usr/local/sbin/egress-firewall
COPY entrypoint /usr/local/sbin/entrypoint
COPY squid.conf allowlist.txt /etc/squid/
COPY inbound-ports /etc/egress/inbound-ports
ENV HTTPS_PROXY=http://127.0.0.1:3128 https_proxy=http://127.0.0.1:3128
ENTRYPOINT ["/usr/local/sbin/entrypoint"]
