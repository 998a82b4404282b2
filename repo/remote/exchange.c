#include "repo/remote/exchange.h"

#include <string.h>

mr_status mr_exchange_finish(mr_exchange *exchange, mr_error *err)
{
    const mr_text *damage = &exchange->catalogue.damage;
    MR_TRY(mr_text_status(damage, err));
    exchange->finished = true;
    if (damage->size == 0)
        return MR_OK;
    const size_t length = strcspn(damage->bytes, "\n");
    return mr_fail(err, MR_DAMAGED,
                   "%s is damaged: %.*s%s. All that is sound was exchanged. To mend it, delete "
                   "the damaged files there and push from the stores that sent them%s",
                   exchange->remote.label, (int)length, damage->bytes,
                   length + 1 < damage->size ? ", and more" : "",
                   strstr(damage->bytes, "entries/") ? "; if an entry is still missing then, "
                                                       "delete " MR_REMOTE_INDEX " and push"
                                                     : "");
}

void mr_exchange_free(mr_exchange *exchange)
{
    mr_remote_close(&exchange->remote);
    mr_catalogue_free(&exchange->catalogue);
    mr_text_free(&exchange->collisions);
    mr_text_free(&exchange->forks);
    mr_text_free(&exchange->conflicts);
}
