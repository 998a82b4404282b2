/* An HTTP server on a loopback port that serves a folder, one request at a time, and misbehaves
 * as it is told. */
#ifndef MR_TESTS_FILE_SERVER_H
#define MR_TESTS_FILE_SERVER_H

#include <pthread.h>

#include "base/text.h"

/* Set `folder` and zero the rest. */
typedef struct file_server {
    const char *folder;
    char url[32]; /* "http://127.0.0.1:PORT" */
    int port;
    int listener;
    pthread_t thread;
    pthread_mutex_t lock;
    mr_text script;
    size_t script_at;
    mr_text log;
} file_server;

void file_server_start(file_server *server);
void file_server_stop(file_server *server);

/* Clears the log, and says how to treat the next requests, one word each:
 *
 *     ok        as a good server does, which is also what follows the last word
 *     drop      close without a word
 *     hang      say nothing until the client leaves
 *     cut=N     close after N bytes of the body
 *     stall=N   send N bytes of the body and then hang
 *     whole     ignore a Range
 *     other=N   send N bytes of another file of the same size, under another ETag
 *     code=N    answer with that status
 *     to=URL    redirect */
void file_server_script(file_server *server, const char *format, ...) MR_PRINTF(2, 3);

/* The requests since then, with their headers. It holds until the next call. */
const char *file_server_log(file_server *server);

#endif
