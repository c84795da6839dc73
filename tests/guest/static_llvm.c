/* A program with an LLVM of its own, for static_llvm.sh. It passes if both LLVMs work. */
#include <stdio.h>
#include <string.h>
#include <tarry/tarry.h>

void LLVMInitializeX86TargetInfo(void);
void LLVMInitializeX86Target(void);
void *LLVMModuleCreateWithName(const char *name);
char *LLVMPrintModuleToString(void *module);

int main(void) {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    void *module = LLVMModuleCreateWithName("theirs");
    ty_scope_open();
    double sum = 0;
    if (ty_item(ty_sum(ty_arange(0, 100, 1, TY_F32), TY_ALL, false), &sum) != TY_OK) puts(ty_last_error());
    return sum == 4950 && strstr(LLVMPrintModuleToString(module), "theirs") ? 0 : 1;
}
