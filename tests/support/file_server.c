#include "tests/support/file_server.h"

#include <arpa/inet.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct exchange {
    int client;
    char request[4096];
    char word[512];
} exchange;

static bool is(const exchange *x, const char *verb)
{
    return strncmp(x->word, verb, strlen(verb)) == 0;
}

static const char *argument(const exchange *x)
{
    const char *equals = strchr(x->word, '=');
    return equals ? equals + 1 : "";
}

static void send_head(const exchange *x, long status, const char *headers)
{
    char head[2048];
    const int size = snprintf(head, sizeof head, "HTTP/1.1 %ld X\r\nConnection: close\r\n%s\r\n",
                              status, headers);
    send(x->client, head, size, MSG_NOSIGNAL);
}

static void send_page(const exchange *x, long status, const char *location)
{
    char headers[1024];
    snprintf(headers, sizeof headers, "Content-Length: 6\r\nLocation: %s\r\n", location);
    send_head(x, status, headers);
    send(x->client, "<html>", 6, MSG_NOSIGNAL);
}

/* A proxy is asked for a whole address, and serves the same files. */
static FILE *open_requested(const file_server *server, const exchange *x)
{
    char path[PATH_MAX];
    const char *at = x->request + strlen("GET ");
    if (strncmp(at, "http://", 7) == 0)
        at += 7 + strcspn(at + 7, "/");
    size_t size = snprintf(path, sizeof path, "%s", server->folder);
    for (; *at && !strchr(" ?", *at) && size + 1 < sizeof path; at += *at == '%' ? 3 : 1)
        path[size++] = *at == '%' ? strtol((char[]){at[1], at[2], '\0'}, NULL, 16) : *at;
    path[size] = '\0';
    return strstr(path, "/../") ? NULL : fopen(path, "rb");
}

static void send_file(const exchange *x, FILE *file)
{
    struct stat facts;
    fstat(fileno(file), &facts);
    const long total = facts.st_size;
    const char *range = is(x, "whole") ? NULL : strstr(x->request, "Range: bytes=");
    const long from = range ? strtol(range + strlen("Range: bytes="), NULL, 10) : 0;
    char headers[256];
    const int size = snprintf(headers, sizeof headers, "Content-Length: %ld\r\nETag: \"%s\"\r\n",
                              total - from, is(x, "other") ? "other" : "usual");
    if (range)
        snprintf(headers + size, sizeof headers - size, "Content-Range: bytes %ld-%ld/%ld\r\n",
                 from, total - 1, total);
    send_head(x, range ? 206 : 200, headers);

    char piece[4096];
    fseek(file, from, SEEK_SET);
    for (size_t left = *argument(x) ? strtoul(argument(x), NULL, 10) : SIZE_MAX; left > 0;) {
        const size_t got = fread(piece, 1, left < sizeof piece ? left : sizeof piece, file);
        if (is(x, "other"))
            memset(piece, 'x', got);
        if (got == 0 || send(x->client, piece, got, MSG_NOSIGNAL) < 0)
            return;
        left -= got;
    }
}

static void answer(const file_server *server, exchange *x)
{
    FILE *file = open_requested(server, x);
    if (is(x, "to="))
        send_page(x, 302, argument(x));
    else if (is(x, "code=") || !file)
        send_page(x, is(x, "code=") ? strtol(argument(x), NULL, 10) : 404, "/");
    else if (!is(x, "drop") && !is(x, "hang"))
        send_file(x, file);
    if (file)
        fclose(file);
    if (is(x, "hang") || is(x, "stall"))
        recv(x->client, x->request, sizeof x->request, 0);
}

static bool receive(file_server *server, exchange *x)
{
    for (size_t size = 0; !strstr(x->request, "\r\n\r\n");) {
        const ssize_t got = recv(x->client, x->request + size, sizeof x->request - 1 - size, 0);
        if (got <= 0)
            return false;
        size += got;
    }
    pthread_mutex_lock(&server->lock);
    const char *word = mr_text_string(&server->script) + server->script_at;
    const size_t length = strcspn(word, " ");
    snprintf(x->word, sizeof x->word, "%.*s", (int)length, word);
    server->script_at += length + (word[length] == ' ');
    mr_text_add(&server->log, x->request);
    pthread_mutex_unlock(&server->lock);
    return true;
}

static void *serve(void *context)
{
    file_server *server = context;
    for (int client; (client = accept(server->listener, NULL, NULL)) >= 0; close(client)) {
        exchange x = {.client = client};
        if (receive(server, &x))
            answer(server, &x);
    }
    return NULL;
}

void file_server_start(file_server *server)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    pthread_mutex_init(&server->lock, NULL);
    server->listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (bind(server->listener, (struct sockaddr *)&address, size) != 0 ||
        getsockname(server->listener, (struct sockaddr *)&address, &size) != 0 ||
        listen(server->listener, 8) != 0 || pthread_create(&server->thread, NULL, serve, server)) {
        perror("cannot start a server");
        abort();
    }
    server->port = ntohs(address.sin_port);
    snprintf(server->url, sizeof server->url, "http://127.0.0.1:%d", server->port);
}

void file_server_stop(file_server *server)
{
    shutdown(server->listener, SHUT_RDWR);
    pthread_join(server->thread, NULL);
    close(server->listener);
    pthread_mutex_destroy(&server->lock);
    mr_text_free(&server->script);
    mr_text_free(&server->log);
}

void file_server_script(file_server *server, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    pthread_mutex_lock(&server->lock);
    mr_text_clear(&server->log);
    mr_text_clear(&server->script);
    mr_text_format_list(&server->script, format, args);
    server->script_at = 0;
    pthread_mutex_unlock(&server->lock);
    va_end(args);
}

const char *file_server_log(file_server *server)
{
    static mr_text copy;
    pthread_mutex_lock(&server->lock);
    mr_text_clear(&copy);
    mr_text_add(&copy, mr_text_string(&server->log));
    pthread_mutex_unlock(&server->lock);
    return mr_text_string(&copy);
}
