/*
 *     REQUEST --+               +--> HELLO --+
 *               +--> DIAL ------+            +--> relaying
 *     DIALLED --+               +- `tcp` ----+
 *     MOVED ----+               +--> a session, where weir reads the HTTP
 *
 *     any of these --> REPORT --+--> DRAIN   a client that awaits an HTTP reply
 *                               +--> reset   any other
 *
 * Every step has the same time limit. While it is the client's turn, the opening is also in the
 * list from which tunnels are shed. Once a hello has passed it is the server's turn, with no limit.
 */
#include "user/proxy/opening.h"

#include <malloc.h>
#include <string.h>

#include "common/macros.h"
#include "user/proxy/dial.h"
#include "user/proxy/gate.h"
#include "user/proxy/reply.h"
#include "user/relay/bytes.h"
#include "user/relay/session.h"

#define READ_SIZE 16384
#define KEPT_BYTES_MAX (64 << 20) /* of unfinished requests, shared evenly */
#define BURST_SIZE 256            /* so many openings at once leave memory worth giving back */

enum step {
    STEP_REQUEST, /* read the CONNECT */
    STEP_DIALLED, /* find the target by the address that the client dialled */
    STEP_MOVED,   /* a session has named its next server */
    STEP_DIAL,
    STEP_HELLO,
    STEP_REPORT, /* wait until the refusal is in the log */
    STEP_DRAIN,  /* discard input until the client closes, so that no reset overtakes the reply */
};

struct opening {
    struct tunnel *tunnel;
    enum step step;
    union {
        struct request request;
        struct request_target target;
        struct dial dial;
        struct gate gate;
        struct link_call *report; /* NULL once it is answered */
    };
    enum reason refusal;
    bool owes_reply;

    /* What the client sent behind a CONNECT, or all that it sent if it asks for a URL. */
    struct bytes early;

    struct event deadline;
    bool is_unfinished;
    TAILQ_ENTRY(opening) unfinished;
};

static struct endpoint *client_of(const struct opening *opening)
{
    return opening->tunnel->relay.ends[SIDE_CLIENT];
}

static void stop_clock(struct opening *opening)
{
    evtimer_del(&opening->deadline);
    if (TAKE_LEAVING(opening->is_unfinished, false))
        TAILQ_REMOVE(&opening->tunnel->tunnels->unfinished, opening, unfinished);
}

static void start_clock(struct opening *opening, bool is_clients_turn)
{
    struct tunnels *tunnels = opening->tunnel->tunnels;

    stop_clock(opening);
    evtimer_add(&opening->deadline, tunnels->time_limit);
    opening->is_unfinished = is_clients_turn;
    if (is_clients_turn)
        TAILQ_INSERT_TAIL(&tunnels->unfinished, opening, unfinished);
}

static void leave_step(struct opening *opening)
{
    if (opening->step == STEP_DIAL)
        dial_clear(&opening->dial);
    else if (opening->step == STEP_HELLO)
        gate_clear(&opening->gate);
    else if (opening->step == STEP_REPORT && opening->report)
        link_cancel(opening->report);
}

/* The caller sets up the step's member of the union next. */
static void enter_step(struct opening *opening, enum step step)
{
    leave_step(opening);
    opening->step = step;
    start_clock(opening, step != STEP_DIAL);
}

static void on_reported(void *context)
{
    struct opening *opening = context;

    opening->report = NULL;
    tunnel_advance(opening->tunnel);
}

static enum progress refuse(struct opening *opening, enum reason reason)
{
    struct tunnel *tunnel = opening->tunnel;
    struct channel_report report = tunnel_report(tunnel, reason);

    if (tunnel->entrance == CHANNEL_LISTENER_HOST_PORT)
        return PROGRESS_RESET;
    if (reason == REASON_SNI_MISMATCH)
        memcpy(report.host, opening->gate.client.name, sizeof(report.host));
    tunnel->is_admitted = false;
    endpoint_free(TAKE(tunnel->relay.ends[SIDE_SERVER]), FAREWELL_RESET);

    enter_step(opening, STEP_REPORT);
    opening->refusal = reason;
    opening->report = NULL;
    link_report_then(tunnel->tunnels->link, &report, on_reported, opening, &opening->report);
    return PROGRESS_NEXT;
}

/* A reply is the first thing that the socket sends, so there is room for all of it. */
static bool reply(struct opening *opening, const char *text, size_t length)
{
    opening->owes_reply = false;
    return endpoint_write(client_of(opening), text, length) == (ssize_t)length;
}

static bool reply_with_refusal(struct opening *opening, enum reason reason)
{
    const struct tunnel *tunnel = opening->tunnel;
    struct channel_report report = tunnel_report(tunnel, reason);
    bool for_one_command = link_setup(tunnel->tunnels->link)->for_one_command;
    unsigned flags = tunnel->ruling.flags | (tunnel->is_forwarding ? POLICY_HTTP : 0);
    char text[REPLY_SIZE];

    return opening->owes_reply &&
           reply(opening, text, reply_refusal(text, &report, flags, for_one_command));
}

static enum progress step_report(struct opening *opening)
{
    if (opening->report)
        return PROGRESS_WAIT;
    if (!reply_with_refusal(opening, opening->refusal))
        return PROGRESS_RESET;
    shutdown(client_of(opening)->fd, SHUT_WR);
    enter_step(opening, STEP_DRAIN);
    return PROGRESS_NEXT;
}

/* Comes back for more after the other sockets have had their turn. */
static enum progress read_again(struct opening *opening)
{
    return endpoint_yield(client_of(opening)) < 0 ? PROGRESS_RESET : PROGRESS_WAIT;
}

static enum progress step_drain(struct opening *opening)
{
    char bytes[READ_SIZE];
    ssize_t count = endpoint_read(client_of(opening), bytes, sizeof(bytes));

    if (count > 0)
        return read_again(opening);
    return count == -EAGAIN ? PROGRESS_WAIT : PROGRESS_CLOSE;
}

static enum progress admit(struct opening *opening)
{
    struct tunnel *tunnel = opening->tunnel;
    enum reason reason = tunnel_judge(tunnel);

    if (reason)
        return refuse(opening, reason);
    if (tunnel->is_forwarding && !(tunnel->ruling.flags & (POLICY_HTTP | POLICY_TCP)))
        return refuse(opening, REASON_METHOD);
    tunnel->is_admitted = true;
    if (tunnel->is_forwarding)
        tunnel->relied_on |= POLICY_HTTP;

    struct dial_plan plan = {
        .events = link_events(tunnel->tunnels->link),
        .dns = tunnel->tunnels->dns,
        .waker = tunnel_waker(tunnel),
        .name = tunnel->host,
        .address = tunnel->address,
        .port = tunnel->port,
        .may_be_private = tunnel->ruling.flags & POLICY_PRIVATE,
        .client_speaks_first = !(tunnel->ruling.flags & POLICY_TCP),
        .parent = tunnel_parent(tunnel),
        .is_plain_http = tunnel_is_plain_http(tunnel),
    };

    enter_step(opening, STEP_DIAL);
    dial_start(&opening->dial, &plan);
    return PROGRESS_NEXT;
}

static enum progress take_target(struct opening *opening, const struct request_target *target,
                                 enum reason refusal)
{
    struct tunnel *tunnel = opening->tunnel;

    tunnel->port = target->port;
    tunnel->address = target->address;
    tunnel->has_address = target->kind == REQUEST_HOST_ADDRESS;
    if (opening->early.has_failed ||
        (!tunnel->has_address && !(tunnel->host = strdup(target->host))))
        return refuse(opening, REASON_OVERLOADED);
    if (refusal)
        return refuse(opening, refusal);
    return target->kind == REQUEST_HOST_INVALID ? refuse(opening, REASON_UNLISTED) : admit(opening);
}

static enum progress finish_request(struct opening *opening)
{
    struct request_target target;

    request_target(&opening->request, &target);
    opening->tunnel->is_forwarding = opening->request.parser.method != HTTP_CONNECT;
    return take_target(opening, &target, opening->request.refusal);
}

static enum progress step_request(struct opening *opening)
{
    char bytes[READ_SIZE];
    ssize_t count = endpoint_read(client_of(opening), bytes, sizeof(bytes));

    if (count == -EAGAIN)
        return PROGRESS_WAIT;
    if (count == 0 && opening->request.size)
        return refuse(opening, REASON_BAD_REQUEST);
    if (count <= 0)
        return PROGRESS_CLOSE;

    size_t used = request_read(&opening->request, bytes, count);

    /* Any other request is read again by the session. */
    if (opening->request.parser.method == HTTP_CONNECT)
        bytes_clear(&opening->early);
    else
        used = 0;
    bytes_add(&opening->early, bytes + used, count - used);
    if (opening->request.is_finished)
        return finish_request(opening);
    if (bytes_count(&opening->early) * opening->tunnel->tunnels->opening_count > KEPT_BYTES_MAX)
        return refuse(opening, REASON_OVERLOADED);
    return PROGRESS_NEXT;
}

static enum progress step_moved(struct opening *opening)
{
    return take_target(opening, &opening->target, REASON_NONE);
}

static enum progress step_dialled(struct opening *opening)
{
    struct tunnel *tunnel = opening->tunnel;
    struct sockaddr_storage storage;
    struct sockaddr *local = (struct sockaddr *)&storage;
    char name[NAME_SIZE];

    if (getsockname(client_of(opening)->fd, local, &(socklen_t){sizeof(storage)}) < 0 ||
        !address_from_socket(local, &tunnel->address, &tunnel->port))
        return PROGRESS_RESET;

    if (tunnel->entrance == CHANNEL_LISTENER_HOST_PORT) {
        tunnel->address = address_from_bytes(AF_INET, (uint8_t[]){127, 0, 0, 1});
    } else if (!dns_stand_in_name(tunnel->tunnels->dns, &tunnel->address, name)) {
        tunnel->has_address = true;
        return refuse(opening, REASON_NOT_GRANTED);
    } else if (!(tunnel->host = strdup(name))) {
        return refuse(opening, REASON_OVERLOADED);
    }
    return admit(opening);
}

static int filter_client(void *context, const uint8_t *bytes, size_t count, struct evbuffer *out)
{
    struct opening *opening = context;
    struct tunnel *tunnel = opening->tunnel;
    struct gate *gate = &opening->gate;
    bool is_first = !gate->has_passed_hello;

    opening->refusal = gate_from_client(gate, tunnel->host ? tunnel->host : "",
                                        tunnel->ruling.flags & POLICY_ECH, bytes, count, out);
    if (opening->refusal)
        return -EACCES;
    if (gate->has_passed_ech)
        tunnel->relied_on |= POLICY_ECH;
    if (is_first && gate->has_passed_hello)
        tunnel_log(tunnel, REASON_NONE);
    return 0;
}

static int filter_server(void *context, const uint8_t *bytes, size_t count, struct evbuffer *out)
{
    struct opening *opening = context;

    gate_from_server(&opening->gate, bytes, count);
    return evbuffer_add(out, bytes, count) < 0 ? -ENOMEM : 0;
}

static int inject_early(struct opening *opening, const struct relay_filter *filter)
{
    AUTO_BYTES struct bytes early = TAKE_LEAVING(opening->early, (struct bytes){0});
    struct relay *relay = &opening->tunnel->relay;

    if (!bytes_count(&early))
        return 0;
    return relay_inject(relay, SIDE_CLIENT, (void *)bytes_data(&early), bytes_count(&early),
                        filter);
}

static enum progress step_hello(struct opening *opening)
{
    struct relay *relay = &opening->tunnel->relay;
    struct pipes *pipes = &opening->tunnel->tunnels->pipes;
    const struct gate *gate = &opening->gate;
    const struct relay_filter upward = {filter_client, opening};
    const struct relay_filter downward = {filter_server, opening};
    int r = inject_early(opening, &upward);

    if (r == 0)
        r = relay_pump(relay, SIDE_CLIENT, pipes, &upward);
    if (opening->refusal)
        return refuse(opening, opening->refusal);
    if (relay->flows[SIDE_CLIENT].has_ended && gate_awaits_client(gate))
        return gate_is_holding(gate) ? refuse(opening, REASON_HELLO_MALFORMED) : PROGRESS_CLOSE;

    /* A TLS server has nothing to say before the hello, so it is not heard until then. */
    if (gate->has_passed_hello && relay_pump(relay, SIDE_SERVER, pipes, &downward) < 0)
        return PROGRESS_RESET;
    if (r < 0)
        return PROGRESS_RESET;
    if (gate_is_open(gate))
        return PROGRESS_RELAY;

    if (!gate_awaits_client(gate))
        stop_clock(opening);
    else if (!opening->is_unfinished)
        start_clock(opening, true);
    return relay_is_finished(relay) ? PROGRESS_CLOSE : PROGRESS_WAIT;
}

static void note_peer(struct opening *opening)
{
    if (opening->dial.has_peer) {
        opening->tunnel->address = opening->dial.peer.address;
        opening->tunnel->has_address = true;
    }
}

static enum progress begin_session(struct opening *opening)
{
    struct tunnel *tunnel = opening->tunnel;
    unsigned flags = tunnel->ruling.flags;

    if (flags & POLICY_HTTP)
        tunnel->relied_on |= POLICY_HTTP;
    if (!(flags & POLICY_READ_ONLY))
        tunnel->relied_on |= TUNNEL_WRITABLE;

    enum reason reason = session_begin(tunnel, &opening->early);

    return reason ? refuse(opening, reason) : PROGRESS_RELAY;
}

static enum progress step_dial(struct opening *opening)
{
    struct tunnel *tunnel = opening->tunnel;
    enum dial_status status = dial_advance(&opening->dial, &tunnel->relay.ends[SIDE_SERVER]);

    if (status == DIAL_PENDING)
        return PROGRESS_WAIT;
    note_peer(opening);
    if (status == DIAL_FAILED)
        return refuse(opening, opening->dial.failure);

    /* The address is known only now, and the rules may have changed since the dial began. */
    if (opening->dial.peer.is_private)
        tunnel->relied_on |= POLICY_PRIVATE;

    enum reason reason = tunnel_judge(tunnel);

    if (reason)
        return refuse(opening, reason);
    if (tunnel->is_forwarding)
        return begin_session(opening);
    if (opening->owes_reply && !reply(opening, REPLY_ESTABLISHED, strlen(REPLY_ESTABLISHED)))
        return PROGRESS_RESET;
    if (policy_needs_relay(tunnel->ruling.flags))
        return begin_session(opening);

    tunnel->relied_on |= TUNNEL_UNREAD;
    if (tunnel->ruling.flags & POLICY_TCP) {
        tunnel->relied_on |= POLICY_TCP;
        tunnel_log(tunnel, REASON_NONE);
        return inject_early(opening, NULL) < 0 ? PROGRESS_RESET : PROGRESS_RELAY;
    }
    enter_step(opening, STEP_HELLO);
    opening->gate = (struct gate){0};
    return PROGRESS_NEXT;
}

enum progress opening_advance(struct opening *opening)
{
    static enum progress (*const steps[])(struct opening *) = {
        [STEP_REQUEST] = step_request, [STEP_DIALLED] = step_dialled, [STEP_MOVED] = step_moved,
        [STEP_DIAL] = step_dial,       [STEP_HELLO] = step_hello,     [STEP_REPORT] = step_report,
        [STEP_DRAIN] = step_drain,
    };
    enum progress progress;

    do {
        progress = steps[opening->step](opening);
    } while (progress == PROGRESS_NEXT);
    return progress;
}

static void on_deadline(UNUSED int fd, UNUSED short what, void *context)
{
    struct opening *opening = context;
    enum progress progress = PROGRESS_RESET;

    if (opening->step == STEP_DIAL) {
        note_peer(opening);
        progress = refuse(opening, opening->dial.failure);
    } else if (opening->step == STEP_REQUEST || opening->step == STEP_HELLO) {
        progress = refuse(opening, REASON_TIMEOUT);
    }
    if (progress == PROGRESS_NEXT)
        tunnel_advance(opening->tunnel);
    else
        tunnel_free(opening->tunnel, FAREWELL_RESET);
}

struct opening *opening_new(struct tunnel *tunnel)
{
    struct tunnels *tunnels = tunnel->tunnels;
    struct opening *opening = malloc(sizeof(*opening));
    bool speaks_http = tunnel->entrance == CHANNEL_LISTENER_PROXY;

    if (!opening)
        return NULL;
    *opening = (struct opening){.tunnel = tunnel, .owes_reply = speaks_http};
    evtimer_assign(&opening->deadline, link_events(tunnels->link), on_deadline, opening);
    enter_step(opening, speaks_http ? STEP_REQUEST : STEP_DIALLED);
    request_init(&opening->request);
    tunnels->opening_count++;
    tunnels->opening_peak = MAX(tunnels->opening_peak, tunnels->opening_count);
    return opening;
}

struct opening *opening_new_for(struct tunnel *tunnel, const struct request_target *target)
{
    struct opening *opening = opening_new(tunnel);

    free(TAKE(tunnel->host));
    tunnel->is_admitted = false;
    tunnel->relied_on = 0;
    if (opening) {
        enter_step(opening, STEP_MOVED);
        opening->target = *target;
    }
    return opening;
}

void opening_free(struct opening *opening)
{
    struct tunnels *tunnels = opening->tunnel->tunnels;

    leave_step(opening);
    stop_clock(opening);
    bytes_clear(&opening->early);
    free(opening);

    /* The allocator keeps free pages that lie between live tunnels unless it is told otherwise. */
    tunnels->opening_count--;
    if (tunnels->opening_peak >= BURST_SIZE &&
        tunnels->opening_count <= tunnels->opening_peak / 8) {
        tunnels->opening_peak = tunnels->opening_count;
        malloc_trim(0);
    }
}

void opening_turn_away(struct opening *opening)
{
    bool is_logged = opening->step == STEP_REPORT || opening->step == STEP_DRAIN;

    if (!is_logged)
        tunnel_log(opening->tunnel, REASON_OVERLOADED);
    /* Linux lets the client read what came before a reset. */
    reply_with_refusal(opening, is_logged ? opening->refusal : REASON_OVERLOADED);
    tunnel_free(opening->tunnel, FAREWELL_RESET);
}

bool opening_shed_oldest(struct tunnels *tunnels)
{
    struct opening *oldest = TAILQ_FIRST(&tunnels->unfinished);

    if (oldest)
        opening_turn_away(oldest);
    return oldest != NULL;
}
