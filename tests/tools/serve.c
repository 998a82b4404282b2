/* serve FOLDER SCRIPT COMMAND...
 * Runs a command while a folder is served at $SERVER. tests/support/file_server.h has the script.
 */
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/file_server.h"

int main(int argc, char **argv)
{
    if (argc < 4)
        return 125;
    file_server server = {.folder = argv[1]};
    file_server_start(&server);
    file_server_script(&server, "%s", argv[2]);
    setenv("SERVER", server.url, 1);
    setenv("HF_ENDPOINT", server.url, 1);
    setenv("no_proxy", "*", 1);
    pid_t child = 0;
    int status = -1;
    if (posix_spawnp(&child, argv[3], NULL, NULL, argv + 3, environ) == 0)
        waitpid(child, &status, 0);
    file_server_stop(&server);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 125;
}
