#include "loader/handles.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <string.h>

#include "common/cleanup.h"
#include "common/text.h"

static bool describe(struct handle *handle)
{
    union {
        struct bpf_prog_info program;
        struct bpf_map_info map;
    } info;
    bool is_program = handle->kind == HANDLE_PROGRAM;
    uint32_t size = is_program ? sizeof(info.program) : sizeof(info.map);

    memset(&info, 0, sizeof(info));
    if (bpf_obj_get_info_by_fd(handle->fd, &info, &size) < 0)
        return false;
    handle->id = is_program ? info.program.id : info.map.id;
    text_copy(handle->name, sizeof(handle->name), is_program ? info.program.name : info.map.name);
    return text_starts_with(handle->name, "weir_");
}

void handles_add(struct handles *handles, enum handle_kind kind, int fd)
{
    struct handle handle = {.kind = kind, .fd = fd};

    if (fd >= 0 && handles->count < HANDLES_MAX &&
        (kind == HANDLE_LISTENER ||
         (describe(&handle) && !handles_find_id(handles, kind, handle.id))))
        handles->list[handles->count++] = handle;
    else
        close_and_clear(&fd);
}

void handles_copy(struct handles *handles, const struct handles *from, enum handle_kind kind)
{
    for (size_t i = 0; i < from->count; i++) {
        if (from->list[i].kind == kind)
            handles_add(handles, kind, fcntl(from->list[i].fd, F_DUPFD_CLOEXEC, 0));
    }
}

const struct handle *handles_find_name(const struct handles *handles, enum handle_kind kind,
                                       const char *name)
{
    for (size_t i = 0; i < handles->count; i++) {
        if (handles->list[i].kind == kind && strcmp(handles->list[i].name, name) == 0)
            return &handles->list[i];
    }
    return NULL;
}

const struct handle *handles_find_id(const struct handles *handles, enum handle_kind kind,
                                     uint32_t id)
{
    for (size_t i = 0; i < handles->count; i++) {
        if (handles->list[i].kind == kind && handles->list[i].id == id)
            return &handles->list[i];
    }
    return NULL;
}

void handles_close(struct handles *handles)
{
    while (handles->count)
        close_and_clear(&handles->list[--handles->count].fd);
}
