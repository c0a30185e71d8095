// What nvcc's generated code registers before main: each file's PTX, kernels and variables.
namespace {

struct Module {
  const char *ptx, *cubin;
  void* loaded;
};

struct Kernel {
  Module* module;
  const char* name;
  int registers;
  size_t most_dynamic_shared;  // 0 until cudaFuncSetAttribute sets it
  bool has_large_clusters;
};

struct Variable {
  Module* module;
  const char* name;
};

// Both are found by the address of their namesake on the host.
auto& kernels = *new std::map<const void*, Kernel>;
auto& variables = *new std::map<const void*, Variable>;

void* loaded(Module* module) {
  if (!module->loaded && !(module->loaded = emu_load(module->ptx))) stop(emu_message(), "not-checked");
  return module->loaded;
}

// A fat binary is a header and entries, each with a header of its own. nvcc is told not to compress them.
enum Code { PTX = 1, CUBIN = 2 };
const char* code_within(const char* fat_binary, Code kind) {
  struct Header { uint32_t magic; uint16_t version, bytes; };
  struct Entry { uint16_t kind, version; uint32_t header_bytes; uint64_t content_bytes; };
  const char* next = fat_binary + ((const Header*)fat_binary)->bytes;
  for (;;) {
    const Entry* entry = (const Entry*)next;
    if (entry->kind == kind) return next + entry->header_bytes;
    next += entry->header_bytes + entry->content_bytes;
  }
}

// PTX has no count of registers. The cubin's section .nv.info has, in records of a symbol and a number.
int registers_of(const char* cubin, const char* kernel) {
  struct Record { uint8_t format, attribute; uint16_t bytes; uint32_t symbol, value; };
  constexpr int SIZED = 4, REGISTER_COUNT = 0x2f;
  const auto* file = (const Elf64_Ehdr*)cubin;
  const auto* sections = (const Elf64_Shdr*)(cubin + file->e_shoff);
  for (const Elf64_Shdr* info = sections; info < sections + file->e_shnum; ++info) {
    if (strcmp(cubin + sections[file->e_shstrndx].sh_offset + info->sh_name, ".nv.info")) continue;
    const Elf64_Shdr& table = sections[info->sh_link];
    const auto* symbols = (const Elf64_Sym*)(cubin + table.sh_offset);
    const char* names = cubin + sections[table.sh_link].sh_offset;
    for (size_t at = 0; at < info->sh_size;) {
      const auto* record = (const Record*)(cubin + info->sh_offset + at);
      if (record->attribute == REGISTER_COUNT && !strcmp(names + symbols[record->symbol].st_name, kernel))
        return record->value;
      at += 4 + (record->format == SIZED ? record->bytes : 0);
    }
  }
  return 1;
}

// The device address of a __device__ or __constant__ variable, or null.
char* find_variable(const void* symbol, size_t* bytes) {
  const auto found = variables.find(symbol);
  if (found == variables.end()) return nullptr;
  return (char*)emu_symbol(loaded(found->second.module), found->second.name, bytes);
}

}  // namespace

extern "C" {

Module* __cudaRegisterFatBinary(const void* wrapper) {
  struct Wrapper { int magic, version; const char* fat_binary; };
  const char* fat_binary = ((const Wrapper*)wrapper)->fat_binary;
  return new Module{code_within(fat_binary, PTX), code_within(fat_binary, CUBIN)};
}
void __cudaRegisterFatBinaryEnd(Module*) {}
void __cudaUnregisterFatBinary(Module*) {}
char __cudaInitModule(Module*) { return true; }

void __cudaRegisterFunction(Module* module, const void* stub, char*, const char* name) {
  kernels[stub] = {module, name, registers_of(module->cubin, name)};
}

void __cudaRegisterVar(Module* module, const void* namesake, char*, const char* name) {
  variables[namesake] = {module, name};
}

void __cudaRegisterManagedVar(Module* module, void** pointer, char*, const char* name) {
  size_t bytes;
  const uint64_t address = emu_symbol(loaded(module), name, &bytes);
  *pointer = emu_storage(address, bytes);
  if (uint64_t(*pointer) != address) emu_map(name, uint64_t(*pointer), *pointer, bytes, 0, EMU_WRITABLE);
  allocations[(char*)*pointer] = {REGISTERED, (char*)*pointer, (char*)*pointer, bytes, name, "", true};
  variables[*pointer] = {module, name};
}
}

API cudaGetSymbolAddress(void** address, const void* symbol) {
  ENTER;
  size_t bytes;
  return (*address = find_variable(symbol, &bytes)) ? cudaSuccess : fail(cudaErrorInvalidSymbol);
}

API cudaGetSymbolSize(size_t* bytes, const void* symbol) {
  ENTER;
  return find_variable(symbol, bytes) ? cudaSuccess : fail(cudaErrorInvalidSymbol);
}
