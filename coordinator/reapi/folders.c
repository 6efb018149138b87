#include "coordinator/reapi/folders.h"

#include "lib/rpc/message.h"
#include "lib/store/tree.h"

/* Of all of a result's folders together. */
enum {
    ENTRY_LIMIT = 200000,
    BYTE_LIMIT = 64 << 20,
};

struct noter {
    const struct store_view *view;
    Reapi__ResultNotes *notes;
    uint64_t entries, bytes;
};

static bool spend(struct noter *noter, uint64_t entries, uint64_t bytes, struct error *err)
{
    noter->entries += entries;
    noter->bytes += bytes;
    return (noter->entries <= ENTRY_LIMIT && noter->bytes <= BYTE_LIMIT) ||
           error_set(err, ERROR_INVALID,
                     "the output folders are past %d entries or %d MiB of names", ENTRY_LIMIT,
                     BYTE_LIMIT >> 20);
}

static bool read_messages(void *context, const struct digest *digests, size_t count,
                          struct strbuf *out, struct error *err)
{
    struct noter *noter = context;
    for (size_t i = 0; i < count; i++)
        if (!spend(noter, 0, digests[i].size, err) ||
            !store_view_read(noter->view, &digests[i], &out[i], err))
            return false;
    return true;
}

static bool note(struct noter *noter, const struct digest *digest, struct error *err)
{
    *ARRAY_PUSH(noter->notes->folder_blobs, noter->notes->n_folder_blobs) =
        message_of_digest(digest);
    return spend(noter, 1, 0, err);
}

static bool note_files(struct noter *noter, ProtobufCBinaryData bytes, struct error *err)
{
    AUTO_MESSAGE Reapi__Directory *folder = reapi__directory__unpack(NULL, bytes.len, bytes.data);
    if (!folder)
        return error_set(err, ERROR_INVALID, "a Tree holds something that is no Directory");
    bool ok = true;
    struct digest digest;
    for (size_t i = 0; ok && i < folder->n_files; i++)
        ok = wire_digest_read(folder->files[i]->digest, &digest, err) && note(noter, &digest, err);
    return ok;
}

static bool note_tree(struct noter *noter, const Reapi__Digest *message, struct error *err)
{
    struct digest digest;
    AUTO(strbuf) bytes = {0};
    if (!wire_digest_read(message, &digest, err) || !read_messages(noter, &digest, 1, &bytes, err))
        return false;
    AUTO_MESSAGE Reapi__Tree *tree = reapi__tree__unpack(NULL, bytes.length, (uint8_t *)bytes.data);
    if (!tree)
        return error_set(err, ERROR_INVALID, "blob %s is no Tree", digest_text(&digest).text);
    bool ok = note(noter, &digest, err) && note_files(noter, tree->root, err);
    for (size_t i = 0; ok && i < tree->n_children; i++)
        ok = note_files(noter, tree->children[i], err);
    return ok;
}

static bool note_root(struct noter *noter, const Reapi__Digest *message, struct error *err)
{
    struct digest root;
    AUTO(tree) tree = {0};
    bool ok = wire_digest_read(message, &root, err) &&
              tree_decode(&root, &(struct blob_reader){read_messages, noter}, &tree, err) &&
              note(noter, &root, err);
    for (size_t i = 0; ok && i < tree.count; i++)
        ok = tree.entries[i].kind == TREE_SYMLINK ? spend(noter, 1, 0, err)
                                                  : note(noter, &tree.entries[i].digest, err);
    return ok;
}

bool folders_note(const struct store_view *view, Reapi__ActionResult *result, struct error *err)
{
    message_free(result->notes);
    result->notes = message_new(&reapi__result_notes__descriptor);
    struct noter noter = {view, result->notes};
    for (size_t i = 0; i < result->n_output_directories; i++) {
        const Reapi__OutputDirectory *folder = result->output_directories[i];
        const Reapi__Digest *root = folder->root_directory_digest;
        if ((root && !note_root(&noter, root, err)) ||
            ((folder->tree_digest || !root) && !note_tree(&noter, folder->tree_digest, err)))
            return false;
    }
    return true;
}
