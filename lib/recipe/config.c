#include "lib/recipe/config.h"

#include <ctype.h>

#include "lib/base/file.h"
#include "lib/base/mem.h"
#include "lib/base/str.h"

enum {
    MOST_BYTES = 256 << 10
};

void config_release(struct config *config)
{
    for (size_t i = 0; i < config->count; i++) {
        free(config->sections[i].name);
        strvec_release(&config->sections[i].values);
    }
    free(config->sections);
    *config = (struct config){0};
}

const char *config_get(const struct config *config, const char *section, const char *key)
{
    const char *value = NULL;
    for (size_t i = 0; i < config->count && !value; i++)
        if (str_equal(config->sections[i].name, section))
            value = env_get(&config->sections[i].values, key);
    return value;
}

static size_t add_section(struct config *config, const char *name, size_t length)
{
    ARRAY_PUSH(config->sections, config->count)->name = str_trim(xstrndup(name, length));
    return config->count - 1;
}

static size_t add_heading(struct config *config, const char *line)
{
    line += strspn(line, "[");
    return add_section(config, line, strcspn(line, "]\n"));
}

static const char *read_text(const char *path, struct strbuf *text)
{
    struct error ignored;
    if (!file_read(path, MOST_BYTES, text, &ignored))
        return "";
    return str_after(strbuf_str(text), "\xef\xbb\xbf") ?: strbuf_str(text);
}

static bool is_ini_blank(const char *line)
{
    return strchr("#;", line[strspn(line, " \t")]);
}

void config_read_ini(const char *path, struct config *config)
{
    AUTO(strbuf) text = {0};
    AUTO(strvec) lines = {0};
    strvec_split(&lines, read_text(path, &text), "\r\n");
    size_t section = add_section(config, "", 0);
    for (size_t i = 0; i < lines.count;) {
        char *line = lines.items[i++];
        size_t indent = strspn(line, " \t"), end = strcspn(line, "=:");
        if (line[indent] == '[')
            section = add_heading(config, line + indent);
        if (line[indent] == '[' || is_ini_blank(line) || !line[end])
            continue;

        AUTO(strbuf) value = {0};
        strbuf_add_str(&value, line + end + 1);
        for (; i < lines.count && strspn(lines.items[i], " \t") > indent; i++)
            if (!is_ini_blank(lines.items[i]))
                strbuf_add_str(&value, lines.items[i]);
        line[end] = '\0';
        for (char *c = line; *c; c++)
            *c = *c == '_' ? '-' : (char)tolower((unsigned char)*c);
        strvec_pushf(&config->sections[section].values, "%s=%s", str_trim(line),
                     str_trim(value.data));
    }
}

struct toml {
    const char *at;
    struct config *config;
};

static void skip_blank(struct toml *toml)
{
    while (*(toml->at += strspn(toml->at, " \t\r\n,")) == '#')
        toml->at += strcspn(toml->at, "\n");
}

/* A string or a bare word. It always moves on, unless the text has ended. */
static void read_word(struct toml *toml, struct strbuf *word)
{
    char quote = *toml->at;
    if (quote != '"' && quote != '\'') {
        size_t length = strcspn(toml->at, " \t\r\n,=#]}");
        strbuf_add(word, toml->at, length);
        toml->at += length || !quote ? length : 1;
        return;
    }
    for (toml->at++; *toml->at && *toml->at != quote; toml->at++) {
        toml->at += quote == '"' && toml->at[0] == '\\' && toml->at[1];
        strbuf_add_char(word, *toml->at);
    }
    toml->at += *toml->at == quote;
}

static void read_assignment(struct toml *toml, size_t section, bool inline_table);

static void read_inline_table(struct toml *toml, const char *name)
{
    size_t section = add_section(toml->config, name, strlen(name));
    for (toml->at++; skip_blank(toml), *toml->at && *toml->at != '}';)
        read_assignment(toml, section, true);
    toml->at += *toml->at == '}';
}

static void read_assignment(struct toml *toml, size_t section, bool inline_table)
{
    AUTO(strbuf) key = {0};
    AUTO(strbuf) value = {0};
    read_word(toml, &key);
    toml->at += strspn(toml->at, " \t=");
    int depth = 0;
    do {
        skip_blank(toml);
        if (*toml->at == '[' || *toml->at == ']') {
            depth += *toml->at++ == '[' ? 1 : -1;
        } else if (*toml->at == '{' && !inline_table) {
            read_inline_table(toml, strbuf_str(&key));
        } else {
            strbuf_add_str(&value, value.length ? " " : "");
            read_word(toml, &value);
        }
    } while (depth > 0 && *toml->at);
    strvec_pushf(&toml->config->sections[section].values, "%s=%s", strbuf_str(&key),
                 strbuf_str(&value));
}

void config_read_toml(const char *path, struct config *config)
{
    AUTO(strbuf) text = {0};
    struct toml toml = {read_text(path, &text), config};
    size_t section = add_section(config, "", 0);
    while (skip_blank(&toml), *toml.at) {
        if (*toml.at == '[') {
            section = add_heading(config, toml.at);
            toml.at += strcspn(toml.at, "\n");
        } else {
            read_assignment(&toml, section, false);
        }
    }
}
