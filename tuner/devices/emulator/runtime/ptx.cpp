#include "ptx.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <map>

#include "emulator.h"

string format(const char* pattern, ...) {
  char text[2000];
  va_list values;
  va_start(values, pattern);
  vsnprintf(text, sizeof text, pattern, values);
  va_end(values);
  return text;
}

bool Statement::has(const char* modifier) const {
  const size_t length = strlen(modifier);
  for (const char* dot = strchr(opcode.c_str(), '.'); dot; dot = strchr(dot + 1, '.'))
    if (!strncmp(dot + 1, modifier, length) && strchr(".:", dot[1 + length])) return true;
  return false;
}

vector<string> Statement::modifiers() const {
  vector<string> words;
  for (const char* dot = strchr(opcode.c_str(), '.'); dot; dot = strchr(dot + 1, '.'))
    words.emplace_back(dot + 1, strcspn(dot + 1, "."));
  return words;
}

const Function* Ptx::find(const string& name) const {
  for (const Function& function : functions)
    if (function.name == name && function.is_defined) return &function;
  return nullptr;
}

namespace {

bool is_letter(char c) { return isalnum(c) || c == '_' || c == '$' || c == '%' || c == '.'; }
u32 round_up(u32 value, u32 step) { return (value + step - 1) / step * step; }

bool is_library(const string& path) {
  const auto has = [&](const char* part) { return path.find(part) != string::npos; };
  const bool has_suffix = path.find('.', path.rfind('/') + 1) != string::npos;
  return has("__nv_") || !has_suffix || (has("/include/") && (has("/nvidia/") || has("/cuda") || has("/usr/") || has("/toolkits/")));
}

class Parser {
 public:
  explicit Parser(const char* text) : at(text) {
    for (const char* file = text; (file = strstr(file, ".file\t")); ++file) {  // they come last
      const u32 number = atoi(file + 6);
      const char* path = strchr(file, '"') + 1;
      if (number >= ptx.files.size()) ptx.files.resize(number + 1);
      ptx.files[number].assign(path, strcspn(path, "\""));
    }
    advance();
  }

  Ptx module() {
    while (!token.empty())
      if (token == ".version" || token == ".target" || token == ".address_size" || token == ".file") skip_line();
      else if (token == ".section") skip_past("}");
      else if (token == ".pragma" || token == ".alias") skip_past(";");
      else if (token == ".entry" || token == ".func") read_function();
      else if (token == ".global" || token == ".const" || token == ".shared") read_variable();
      else if (!accept(".visible") && !accept(".extern") && !accept(".weak") && !accept(".common")) refuse();
    return std::move(ptx);
  }

 private:
  struct Declaration { string name; u32 alignment = 0, item_bytes = 1; u64 count = 1; };
  struct Scope { std::map<string, Term> names; size_t first_statement = 0; };

  const char* at;
  string token;
  Ptx ptx;
  Function function;
  vector<Scope> scopes{1};
  Position position, call_position;
  bool is_placed = false, is_in_assembly = false;
  vector<std::pair<Position, Position>> callers;  // each .loc, and the user's line behind it

  [[noreturn]] void refuse() {
    throw Fault{EMU_NOT_CHECKED, format("The emulator cannot read the PTX at `%s%.*s`.", token.c_str(),
                                        int(strcspn(at, "\n")), at)};
  }

  void advance() {
    for (;;) {
      while (isspace(*at)) ++at;
      if (!strncmp(at, "// begin inline asm", 19) || !strncmp(at, "// end inline asm", 17)) is_in_assembly = at[3] == 'b';
      if (at[0] == '/' && at[1] == '/') at += strcspn(at, "\n");
      else if (at[0] == '/' && at[1] == '*' && strstr(at, "*/")) at = strstr(at, "*/") + 2;
      else break;
    }
    const char* start = at;
    const bool is_directive = *at == '.';  // .reg.b32 is two tokens, and add.s32 one
    if (is_letter(*at))
      for (++at; (is_letter(*at) && !(is_directive && *at == '.')) || (at[0] == ':' && at[1] == ':');)
        at += *at == ':' ? 2 : 1;
    else if (*at) ++at;
    token.assign(start, at);
  }

  string take() {
    if (token.empty()) refuse();
    const string taken = token;
    advance();
    return taken;
  }
  bool accept(const char* text) { return token == text && (advance(), true); }
  void expect(const char* text) { if (!accept(text)) refuse(); }
  void skip_past(const char* text) { while (take() != text) {} }
  void skip_line() { at += strcspn(at, "\n"), advance(); }
  u64 number() { return strtoull(take().c_str(), nullptr, 0); }
  void declare(const string& name, Term::Kind kind, u32 index, i64 value = 0) {
    scopes.back().names[name] = {kind, false, index, value, ""};
  }

  Declaration read_declaration() {
    Declaration declared;
    while (token[0] == '.') {
      const string word = take();
      if (word == ".align") declared.alignment = number();
      else if (word == ".attribute") skip_past(")");
      else if (word == ".ptr") while (token[0] == '.') { if (take() == ".align") number(); }
      else if (word == ".v2" || word == ".v4") declared.count = word[2] - '0';
      else if (isdigit(word[2])) declared.item_bytes = atoi(&word[2]) / 8;
    }
    declared.name = take();
    while (accept("[")) declared.count *= token == "]" ? 0 : number(), expect("]");
    if (!declared.alignment) declared.alignment = declared.item_bytes;
    return declared;
  }

  void read_variable() {
    const auto space = token == ".shared" ? Variable::SHARED : token == ".const" ? Variable::CONSTANT : Variable::GLOBAL;
    const Declaration declared = read_declaration();
    Variable variable{space, declared.name, declared.count * declared.item_bytes, declared.alignment, declared.item_bytes, {}};
    declare(declared.name, Term::VARIABLE, ptx.variables.size());
    if (accept("="))
      while (token != ";")
        if (!accept("{") && !accept("}") && !accept(",")) variable.initial.push_back(read_initial());
    expect(";");
    ptx.variables.push_back(std::move(variable));
  }

  Term read_initial() {
    const bool is_generic = accept("generic") && accept("(");
    Term term = read_term();
    if (is_generic) expect(")"), term.value += accept("+") ? number() : 0;
    else if (accept("(")) {  // 0xFF00(address): one byte of a pointer in a packed struct
      const u64 mask = term.value;
      term = read_initial(), term.negated = true, term.value |= u64(__builtin_ctzll(mask)) << 56;
      expect(")");
    }
    return term;
  }

  // Returns its offset. The term's index is its size, which a call needs.
  u32 place(const Declaration& declared, Term::Kind kind, u32& used) {
    const u32 offset = round_up(used, declared.alignment), bytes = declared.count * declared.item_bytes;
    declare(declared.name, kind, bytes, offset);
    used = offset + bytes;
    return offset;
  }

  void read_function() {
    function = {}, function.is_kernel = take() == ".entry";
    scopes.emplace_back(), callers.clear();
    if (accept("(")) {
      function.result_offset = place(read_declaration(), Term::IN_FRAME, function.frame_bytes);
      function.result_bytes = function.frame_bytes, expect(")");
    }
    function.name = take();
    for (bool more = accept("("); more && !accept(")"); accept(",")) {
      const Declaration declared = read_declaration();
      function.offsets.push_back(function.is_kernel ? place(declared, Term::PARAMETER, function.parameter_bytes)
                                                    : place(declared, Term::IN_FRAME, function.frame_bytes));
      function.sizes.push_back(declared.count * declared.item_bytes);
    }
    while (token != "{" && token != ";") {
      const string word = take();
      if (word == ".pragma") skip_past(";");
      u32 sizes[3] = {1, 1, 1};
      for (int axis = 0; axis < 3 && isdigit(token[0]); ++axis) sizes[axis] = number(), accept(",");
      if (word == ".maxntid" || word == ".reqntid") function.max_threads = sizes[0] * sizes[1] * sizes[2];
      if (word == ".reqnctapercluster") memcpy(function.cluster, sizes, sizeof sizes);
    }
    if ((function.is_defined = take() == "{")) {
      read_scope();
      function.body.push_back({"ret", {}, {}, position, true});
      function.frame_bytes = round_up(function.frame_bytes, 16);
      ptx.functions.push_back(std::move(function));
    }
    scopes.pop_back();
  }

  void read_scope() {
    scopes.push_back({{}, function.body.size()});
    while (!accept("}"))
      if (accept("{")) read_scope();
      else if (accept(".reg")) read_registers();
      else if (accept(".loc")) read_position();
      else if (token == ".pragma") skip_past(";");
      else if (token == ".shared" || token == ".global" || token == ".const") read_variable();
      else if (token == ".local" || token == ".param")
        place(read_declaration(), Term::IN_FRAME, function.frame_bytes), expect(";");
      else if (!accept(";")) read_statement();
    for (size_t index = scopes.back().first_statement; index < function.body.size(); ++index)
      for (Argument& argument : function.body[index].arguments)
        for (Term& term : argument.terms) resolve_label(term);
    scopes.pop_back();
  }

  void resolve_label(Term& term) {
    if (term.kind != Term::NAME) return;
    const auto found = scopes.back().names.find(":" + term.name);
    if (found != scopes.back().names.end()) term = found->second;
  }

  void read_registers() {
    const bool is_predicate = token == ".pred";
    while (token[0] == '.') advance();
    do {
      const string name = take();
      const u32 count = accept("<") ? number() : 0;
      if (count) expect(">");
      declare(count ? name + "<" : name, Term::REGISTER, function.registers, count);
      scopes.back().names[count ? name + "<" : name].is_predicate = is_predicate;
      function.registers += count ? count : 1;
    } while (accept(","));
    expect(";");
  }

  void read_position() {
    const auto read = [&] { return Position{u32(number()), u32(number()), u32(number())}; };
    const Position here = read();
    Position shown = here, caller = here;
    if (accept(",")) {
      skip_past("inlined_at");
      caller = read();
      for (size_t index = callers.size(); index--;)
        if (callers[index].first == caller) { caller = callers[index].second; break; }
      if (!here.line || here.file >= ptx.files.size() || is_library(ptx.files[here.file])) shown = caller;
    }
    callers.push_back({here, shown});
    if ((is_placed = shown.line)) position = shown, call_position = caller.line ? caller : shown;
  }

  vector<Term> branch_targets;
  size_t labelled = -1;

  void read_statement() {
    Statement statement;
    // A function with inline assembly is a wrapper, and the line that calls it says more.
    statement.position = is_in_assembly ? call_position : position, statement.is_placed = is_placed;
    if (accept("@")) statement.guard = read_term();
    statement.opcode = take();
    if (accept(":")) {
      if (accept(".branchtargets")) for (branch_targets.clear(); !accept(";"); accept(",")) branch_targets.push_back(read_term());
      else if (token == ".callprototype" || token == ".calltargets") skip_past(";");
      else declare(":" + statement.opcode, Term::LABEL, labelled = function.body.size());
      return;
    }
    while (token[0] == '.') statement.opcode += take();
    while (!accept(";")) statement.arguments.push_back(read_argument()), accept(",");
    if (statement.name() == "brx") statement.arguments.back().terms = branch_targets;
    statement.is_labelled = labelled == function.body.size();
    function.body.push_back(std::move(statement));
  }

  Argument read_argument() {
    Argument argument;
    if (token == "{" || token == "[" || token == "(") {
      argument.bracket = take()[0];
      for (int depth = 1; depth;)
        if (accept("{")) ++depth;
        else if (accept("}") || accept("]") || accept(")")) --depth;
        else if (!accept(",")) argument.terms.push_back(read_term());
    } else argument.terms.push_back(read_term());
    if (accept("|")) argument.terms.push_back(read_term());
    return argument;
  }

  Term read_term() {
    const bool negated = accept("!"), minus = accept("-");
    if (!is_letter(token[0])) refuse();
    const string word = take();
    Term term = isdigit(word[0]) ? literal(word) : look_up(word);
    term.negated = negated;
    if (minus) term.value = term.kind == Term::NUMBER ? -term.value : term.value ^ 1ull << (term.kind == Term::FLOAT ? 31 : 63);
    while (accept("+") || token == "-") term.value += read_term().value;
    if (accept("*")) term.value *= read_term().value;
    return term;
  }

  static Term literal(const string& word) {
    Term term;
    const char base = word[0] == '0' ? tolower(word[1]) : 0;
    if (base == 'f' || base == 'd') term.kind = base == 'f' ? Term::FLOAT : Term::DOUBLE, term.value = strtoull(&word[2], nullptr, 16);
    else if (word.find('.') != string::npos) {
      const double value = atof(word.c_str());
      term.kind = Term::DOUBLE, memcpy(&term.value, &value, 8);
    } else term.value = strtoull(&word[base == 'b' ? 2 : 0], nullptr, base == 'b' ? 2 : 0);
    return term;
  }

  Term look_up(const string& word) {
    const size_t digits = word.find_last_not_of("0123456789") + 1;
    for (size_t depth = scopes.size(); depth--;) {
      const auto& names = scopes[depth].names;
      auto found = digits < word.size() ? names.find(word.substr(0, digits) + "<") : names.end();
      if (found != names.end() && atoi(&word[digits]) < found->second.value)
        return {Term::REGISTER, false, found->second.index + atoi(&word[digits]), 0, "", found->second.is_predicate};
      if ((found = names.find(word)) != names.end()) return found->second;
    }
    return {Term::NAME, false, 0, 0, word};
  }
};

}  // namespace

Ptx parse(const char* text) { return Parser(text).module(); }
