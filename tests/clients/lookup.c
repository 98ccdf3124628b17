/* Prints a line for each name: its addresses, "no such name" or another error. */
#include <netdb.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        struct addrinfo *found;
        char text[64];
        int error =
            getaddrinfo(argv[i], NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);

        if (error) {
            puts(error == EAI_NONAME ? "no such name" : gai_strerror(error));
            continue;
        }
        for (struct addrinfo *each = found; each; each = each->ai_next) {
            getnameinfo(each->ai_addr, each->ai_addrlen, text, sizeof(text), NULL, 0,
                        NI_NUMERICHOST);
            printf("%s%c", text, each->ai_next ? ' ' : '\n');
        }
        freeaddrinfo(found);
    }
    return 0;
}
