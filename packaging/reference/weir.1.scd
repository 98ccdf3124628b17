weir(1)

# NAME

weir, egress-firewall - let a sandbox reach the hosts on its allowlist and nothing else

# SYNOPSIS

*weir* _command_ [_options_]

*egress-firewall*

# DESCRIPTION

weir locks the network of a container, a virtual machine or one command. The kernel enforces the
allowlist, including the server name in each TLS ClientHello, so the lock holds when every weir
process is dead. It needs Linux 6.1 or later.

Under the name *egress-firewall* it does what *weir start --proxy-only* does.

# COMMANDS

@COMMANDS@

# ALLOWLISTS

A list has one rule a line, and *#* starts a comment. These are the common rules; _docs/policy.md_
has them all.

*docs.example*
	This name, for TLS on port 443.

*.docs.example*
	The name and everything under it.

*registry.example:8443*
	TLS on another port.

*git.example:22 tcp*
	Any TCP protocol, with no check of the server name.

*!uploads.docs.example*
	Denied on every port. A denial always wins.

*@github*
	A preset.

# FILES

_/etc/egress/allowlist.txt_, else _/etc/squid/allowlist.txt_
	The policy, when no *--policy* is given.

_/etc/egress/floor.txt_
	What no policy on this host may allow.

_/etc/egress/inbound-ports_
	The TCP ports that are open to the outside, one a line.

_/etc/egress/weir.conf_
	Settings.

_/run/egress-firewall-ok_, _/run/egress-firewall-failed_
	Written once the lock is verified; the reason for a failed start.

_/var/log/weir/egress.jsonl_
	What was allowed and refused.

# EXIT STATUS

0 is success, 1 a negative check or verdict, and 2 wrong usage or an invalid policy. A command that
runs another returns that one's status, or 125 if the sandbox could not be made, 126 if it cannot be
executed and 127 if it was not found.

# SEE ALSO

The manual is in _share/doc/weir/docs_ under the installation's prefix.
