# Takes the place of a program's own nvcc. toolkit.py writes above this the arrays `nvcc`, `compiling` and `linking`.
note() { [[ -z $KERNELLAB_NOTES ]] || echo "$1" >> "$KERNELLAB_NOTES"; }
target() { [[ ! $1 =~ (sm|compute)_([1-6][0-9]|7[0-2])($|[^0-9]) ]] || note "CUDA 13 no longer compiles for ${BASH_REMATCH[1]}_${BASH_REMATCH[2]}, so it was built for $arch."; }

kept=() standard=() links=1 output=a_dlink.o
while (($#)); do
  case $1 in
    --version | -V | --help | -h | --list-*) exec "${nvcc[0]}" "$1" ;;
    -arch | -code | -gencode | --gpu-architecture | --gpu-code | --generate-code) target "$2"; shift ;;
    -arch=* | -code=* | -gencode=* | --gpu-architecture=* | --gpu-code=* | --generate-code=*) target "$1" ;;
    -ccbin | --compiler-bindir | -cudart | --cudart | -Werror | --Werror) shift ;;
    -ccbin=* | --compiler-bindir=* | -cudart=* | --cudart=* | -Werror=* | --Werror=* | -O0 | -O | -lineinfo | -m32 | -m64) ;;
    -G | --device-debug) note "-G was left out, since it turns off the optimization of kernels." ;;
    -std | --std) standard=("--std=$2"); shift ;;
    -std=* | --std=*) standard=("$1") ;;
    -o | --output-file) kept+=(-o "$2"); output=$2; shift ;;
    -c | --compile | -E | -M | -MM | -ptx | --ptx | -cubin | --cubin | -fatbin | --fatbin | -lib | --lib) kept+=("$1"); links= ;;
    # The emulator reads each file's PTX apart, so there device code is not linked.
    -dc | --device-c) [[ $emulated ]] && kept+=(-c) || kept+=("$1"); links= ;;
    -rdc | --relocatable-device-code) [[ $emulated ]] || kept+=("$1" "$2"); shift ;;
    -rdc=* | --relocatable-device-code=*) [[ $emulated ]] || kept+=("$1") ;;
    -dlink | --device-link) kept+=("$1"); links= only_device=1 ;;
    *) kept+=("$1") ;;
  esac
  shift
done
[[ ! $emulated || ! $only_device ]] || exec cc -c -x c /dev/null -o "$output"

[[ " ${kept[*]} " =~ \ (-O[1-3]|--optimize) ]] || kept+=(-O2)
[[ ! $links ]] || kept+=("${linking[@]}")
# CUDA's own headers need C++17. Older code that this refuses gets its own standard.
[[ ${standard[*]} =~ \+\+2 ]] && first=("${standard[@]}") || first=(--std=c++17)
log=$(mktemp)
trap 'rm -f "$log"' EXIT
"${nvcc[@]}" "${compiling[@]}" "${first[@]}" "${kept[@]}" 2> "$log"
status=$?
if ((status)) && ! grep -q 'undefined reference\|No such file' "$log"; then
  "${nvcc[@]}" "${compiling[@]}" "${standard[@]:---std=c++14}" "${kept[@]}" 2> /dev/null && exit
fi
cat "$log" >&2
exit $status
