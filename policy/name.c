#include "policy/name.h"

#include <string.h>

#define LABEL_LENGTH_MAX 63

/* Resolvers and URL parsers take a name that ends so for an IPv4 address: 127.1, 0x7f000001. */
static bool is_number(const char *label)
{
    if (label[0] == '0' && label[1] == 'x')
        return !label[2 + strspn(label + 2, "0123456789abcdef")];
    return label[0] <= '9' && !label[strspn(label, "0123456789")];
}

bool name_normalize(const char *text, size_t length, char name[NAME_SIZE])
{
    size_t label = 0; /* where the current one starts */

    if (length && text[length - 1] == '.')
        length--;
    if (length > NAME_LENGTH_MAX)
        return false;

    for (size_t i = 0; i < length; i++) {
        char c = text[i];

        if (c >= 'A' && c <= 'Z')
            c += 'a' - 'A';
        if (c == '.') {
            if (i == label)
                return false;
            label = i + 1;
        } else if (i - label == LABEL_LENGTH_MAX ||
                   !((c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '-' || c == '_')) {
            return false;
        }
        name[i] = c;
    }
    name[length] = '\0';
    return label < length && !is_number(name + label);
}
