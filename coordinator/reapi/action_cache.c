#include "coordinator/reapi/action_cache.h"

#include "coordinator/action.h"
#include "coordinator/message.h"
#include "coordinator/query.h"
#include "coordinator/result.h"
#include "lib/base/clock.h"
#include "lib/base/str.h"

enum {
    TREE_MESSAGE_LIMIT = 16 * RPC_MESSAGE_LIMIT
};

/* No Action starts with these bytes, so no step has such a digest. */
struct digest action_cache_key(const struct digest *action, const char *scope)
{
    AUTO_FREE char *text = str_format("foreign 1 %s %s", digest_text(action).text, scope ?: "");
    return digest_of(text, strlen(text));
}

struct finding {
    struct work work;
    struct coordinator *co;
    struct call *call;
    struct digest action, key;
    Reapi__ActionResult *result;
};

static bool find(struct work *work, struct error *err)
{
    struct finding *finding = CONTAINER_OF(work, struct finding, work);
    const char *own = call_caller(finding->call)->scope;
    const char *const scopes[] = {NULL, own, SCOPE_TRUSTED};
    size_t count = COUNT_OF(scopes) - scope_is_trusted(own);
    for (size_t i = 0; i < count && !finding->result; i++) {
        uint64_t wall_ms;
        finding->key = action_cache_key(&finding->action, scopes[i]);
        if (!result_look_up(finding->co, &finding->key, &finding->result, &wall_ms, err))
            return false;
    }
    return finding->result || error_set(err, ERROR_NOT_FOUND, "the cache has no result for it");
}

static void on_found(struct work *work, const struct error *failure)
{
    AUTO_FREE struct finding *finding = CONTAINER_OF(work, struct finding, work);
    AUTO_MESSAGE Reapi__ActionResult *result = finding->result;
    if (result) {
        message_free(MOVE(result->notes));
        result_touch(finding->co, &finding->key);
    }
    call_conclude(finding->call, result, failure);
}

void handle_get_action_result(void *context, struct call *call, const void *request)
{
    const Reapi__GetActionResultRequest *get = request;
    struct digest action;
    struct error err;
    if (!wire_digest_function_check(get->digest_function, &err) ||
        !wire_digest_read(get->action_digest, &action, &err)) {
        call_fail(call, &err);
        return;
    }
    struct finding *finding = NEW(struct finding);
    *finding = (struct finding){.co = context, .call = call, .action = action};
    work_start(&finding->co->loop, &finding->work, find, on_found);
}

static bool note_blob(Reapi__ResultNotes *notes, const Reapi__Digest *message, struct error *err)
{
    struct digest digest;
    if (!wire_digest_read(message, &digest, err))
        return false;
    *ARRAY_PUSH(notes->folder_blobs, notes->n_folder_blobs) = message_of_digest(&digest);
    return true;
}

static bool note_files(Reapi__ResultNotes *notes, ProtobufCBinaryData bytes, struct error *err)
{
    AUTO_MESSAGE Reapi__Directory *folder = reapi__directory__unpack(NULL, bytes.len, bytes.data);
    bool ok =
        folder || error_set(err, ERROR_INVALID, "a Tree holds something that is no Directory");
    for (size_t i = 0; ok && i < folder->n_files; i++)
        ok = note_blob(notes, folder->files[i]->digest, err);
    return ok;
}

static bool note_tree(struct store *store, const Reapi__Digest *message, Reapi__ResultNotes *notes,
                      struct error *err)
{
    struct digest digest;
    AUTO(strbuf) bytes = {0};
    if (!wire_digest_read(message, &digest, err) ||
        (digest.size <= TREE_MESSAGE_LIMIT && !store_read(store, &digest, &bytes, err)))
        return false;
    AUTO_MESSAGE Reapi__Tree *tree =
        bytes.data ? reapi__tree__unpack(NULL, bytes.length, (uint8_t *)bytes.data) : NULL;
    if (!tree)
        return error_set(err, ERROR_INVALID, "blob %s is no Tree of at most %d MiB",
                         digest_text(&digest).text, TREE_MESSAGE_LIMIT >> 20);
    bool ok = note_blob(notes, message, err) && note_files(notes, tree->root, err);
    for (size_t i = 0; ok && i < tree->n_children; i++)
        ok = note_files(notes, tree->children[i], err);
    return ok;
}

static bool note_root(struct store *store, const Reapi__Digest *message, Reapi__ResultNotes *notes,
                      struct error *err)
{
    struct digest root;
    AUTO(tree) tree = {0};
    if (!wire_digest_read(message, &root, err) ||
        !tree_decode(&root, &(struct blob_reader){action_read_folders, store}, &tree, err))
        return false;
    for (size_t i = 0; i < tree.count; i++)
        if (tree.entries[i].kind != TREE_SYMLINK)
            *ARRAY_PUSH(notes->folder_blobs, notes->n_folder_blobs) =
                message_of_digest(&tree.entries[i].digest);
    return note_blob(notes, message, err);
}

static bool note_folders(struct store *store, Reapi__ActionResult *result, struct error *err)
{
    message_free(result->notes);
    result->notes = message_new(&reapi__result_notes__descriptor);
    for (size_t i = 0; i < result->n_output_directories; i++) {
        const Reapi__OutputDirectory *folder = result->output_directories[i];
        const Reapi__Digest *root = folder->root_directory_digest;
        if ((root && !note_root(store, root, result->notes, err)) ||
            ((folder->tree_digest || !root) &&
             !note_tree(store, folder->tree_digest, result->notes, err)))
            return false;
        if (reapi__result_notes__get_packed_size(result->notes) > REPLY_BUDGET)
            return error_set(err, ERROR_INVALID, "the output folders hold too many files");
    }
    return true;
}

static bool check_blobs(struct store *store, const Reapi__ActionResult *result, struct error *err)
{
    const Reapi__Digest *message;
    struct digest digest;
    for (size_t i = 0; (message = wire_result_blob(result, i)); i++)
        if (!wire_digest_read(message, &digest, err) || !store_verify(store, &digest, err))
            return false;
    return true;
}

static bool check_claim(struct query *query, struct error *err)
{
    const Reapi__UpdateActionResultRequest *update = query->request;
    struct digest action;
    if (!wire_digest_function_check(update->digest_function, err) ||
        !wire_digest_read(update->action_digest, &action, err))
        return false;
    Reapi__ActionResult *result = query->reply = message_copy(update->action_result);
    if (!result)
        return error_set(err, ERROR_INVALID, "the result is missing");
    if (note_folders(query->co->store, result, err) && check_blobs(query->co->store, result, err))
        return true;
    if (err->kind == ERROR_NOT_FOUND || err->kind == ERROR_CORRUPT)
        query->code = GRPC_STATUS_FAILED_PRECONDITION;
    return false;
}

static bool write_claim(struct query *query, struct sql *sql, struct error *err)
{
    const Reapi__UpdateActionResultRequest *update = query->request;
    struct digest action;
    if (!wire_digest_read(update->action_digest, &action, err))
        return false;
    struct digest key = action_cache_key(&action, call_caller(query->call)->scope);
    Farm__StepCompletion completion = FARM__STEP_COMPLETION__INIT;
    completion.result = query->reply;
    bool written = result_write(sql, &key, FOREIGN_TOOL, &completion, clock_wall_ms(), err);
    message_free(MOVE(completion.result->notes));
    return written;
}

void handle_update_action_result(void *context, struct call *call, const void *request)
{
    query_start(context, call, request, check_claim, write_claim);
}
