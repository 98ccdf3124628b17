/* serve ADDRESS PORT: the far end of the benchmarks. One thread, any number of clients. */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "common/macros.h"
#include "tests/bench/exchange.h"

#define RECORD_HEADER_SIZE 5

struct client {
    int fd;
    uint32_t events;
    bool is_greeted;
    uint8_t head[sizeof(struct request)]; /* the hello's record header, or a request */
    size_t head_size;
    size_t to_read;
    size_t to_write;
};

static int poller;
static uint8_t incoming[CHUNK_SIZE];
static uint8_t outgoing[CHUNK_SIZE];

static size_t head_wanted(const struct client *client)
{
    return client->is_greeted ? sizeof(struct request) : RECORD_HEADER_SIZE;
}

static void read_head(struct client *client)
{
    struct request request = {.upload = client->head[3] << 8 | client->head[4]};

    if (client->is_greeted)
        memcpy(&request, client->head, sizeof(request));
    client->to_read = request.upload;
    client->to_write = request.download;
}

static void watch(struct client *client, int operation, uint32_t events)
{
    struct epoll_event event = {.events = events, .data.ptr = client};

    if (client->events != events && epoll_ctl(poller, operation, client->fd, &event) < 0)
        err(1, "epoll_ctl");
    client->events = events;
}

/* Like receive(), returns whether the client is still there. */
static bool answer(struct client *client)
{
    while (client->to_write) {
        ssize_t sent = send(client->fd, outgoing, MIN(client->to_write, CHUNK_SIZE), MSG_NOSIGNAL);

        if (sent < 0 && errno != EAGAIN)
            return false;
        if (sent < 0)
            break;
        client->to_write -= sent;
    }
    watch(client, EPOLL_CTL_MOD, client->to_write ? EPOLLOUT : EPOLLIN);
    return true;
}

/* A client waits for each answer, so a read never goes past the end of a message. */
static bool receive(struct client *client)
{
    ssize_t count = recv(client->fd, incoming, sizeof(incoming), 0);

    if (count <= 0)
        return count < 0 && errno == EAGAIN;

    size_t taken = MIN((size_t)count, head_wanted(client) - client->head_size);

    memcpy(client->head + client->head_size, incoming, taken);
    client->head_size += taken;
    if (client->head_size < head_wanted(client))
        return true;
    if (taken)
        read_head(client);
    if (count - taken > client->to_read)
        return false;
    client->to_read -= count - taken;
    if (client->to_read)
        return true;

    client->head_size = 0;
    if (client->is_greeted)
        return answer(client);
    client->is_greeted = true;
    return send(client->fd, SERVER_HELLO, sizeof(SERVER_HELLO), MSG_NOSIGNAL) > 0;
}

static void admit(int listener)
{
    struct client *client = calloc(1, sizeof(*client));

    if (!client || (client->fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK)) < 0)
        err(1, "cannot accept a client");
    watch(client, EPOLL_CTL_ADD, EPOLLIN);
}

int main(int argc, char **argv)
{
    struct sockaddr_in address = {.sin_family = AF_INET};

    if (argc != 3 || inet_pton(AF_INET, argv[1], &address.sin_addr) != 1)
        errx(2, "usage: serve ADDRESS PORT");
    address.sin_port = htons(strtoul(argv[2], NULL, 10));
    /* Untouched pages would all be the one page of zeros, which never leaves the cache. */
    memset(outgoing, 'd', sizeof(outgoing));

    struct client listener = {.fd = socket(AF_INET, SOCK_STREAM, 0)};

    poller = epoll_create1(0);
    if (poller < 0 || listener.fd < 0 ||
        setsockopt(listener.fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) < 0 ||
        bind(listener.fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        listen(listener.fd, SOMAXCONN) < 0)
        err(1, "cannot listen on %s:%s", argv[1], argv[2]);
    watch(&listener, EPOLL_CTL_ADD, EPOLLIN);

    for (;;) {
        struct epoll_event events[64];
        int count = epoll_wait(poller, events, ARRAY_SIZE(events), -1);

        for (int i = 0; i < count; i++) {
            struct client *client = events[i].data.ptr;

            if (client == &listener) {
                admit(listener.fd);
            } else if (!(client->events == EPOLLOUT ? answer(client) : receive(client))) {
                close(client->fd);
                free(client);
            }
        }
    }
}
