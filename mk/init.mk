# `weir init` reads Maven's files with expat.
LDLIBS += -lexpat
