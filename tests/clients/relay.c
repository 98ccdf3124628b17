/*
 * relay HOST PORT: connects, and joins the connection to the socket that is standard input.
 *
 * It is linked with musl, whose resolver is not glibc's: it asks every server for both families at
 * once, from one socket that is not connected, and checks where each answer came from.
 */
#include <err.h>
#include <netdb.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

static int connect_to(const char *host, const char *port)
{
    struct addrinfo *found;
    int error = getaddrinfo(host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (error)
        errx(1, "%s: %s", host, gai_strerror(error));

    int server = socket(found->ai_family, SOCK_STREAM, 0);
    if (server < 0 || connect(server, found->ai_addr, found->ai_addrlen) < 0)
        err(1, "%s", host);
    freeaddrinfo(found);
    return server;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: relay HOST PORT");

    struct pollfd ends[] = {
        {.fd = STDIN_FILENO, .events = POLLIN},
        {.fd = connect_to(argv[1], argv[2]), .events = POLLIN},
    };
    while (poll(ends, 2, -1) > 0) {
        char bytes[4096];
        int from = ends[0].revents ? 0 : 1;
        ssize_t size = read(ends[from].fd, bytes, sizeof(bytes));
        if (size == 0)
            return 0;
        if (size < 0 || write(ends[!from].fd, bytes, size) != size)
            break;
    }
    err(1, "%s", argv[1]);
}
