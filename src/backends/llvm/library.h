/* libLLVM, opened at run time. Its functions are called as llvm.Name, with the prototypes of its own headers. */
#ifndef TARRY_BACKENDS_LLVM_LIBRARY_H
#define TARRY_BACKENDS_LLVM_LIBRARY_H

#include "base/error.h"

#include <llvm-c/Core.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/LLJIT.h>
#include <llvm-c/Transforms/PassBuilder.h>

/* clang-format off */
#define LLVM_FUNCTIONS(X) \
    X(ConsumeError) X(ContextCreate) X(ContextDispose) X(CreateMemoryBufferWithMemoryRangeCopy) \
    X(CreatePassBuilderOptions) X(CreateTargetDataLayout) X(CreateTargetMachine) X(DisposeErrorMessage) \
    X(DisposeMemoryBuffer) X(DisposeMessage) X(DisposeModule) X(DisposePassBuilderOptions) X(DisposeTargetData) \
    X(DisposeTargetMachine) X(GetBufferSize) X(GetBufferStart) X(GetErrorMessage) X(GetHostCPUFeatures) \
    X(GetHostCPUName) X(GetTargetFromTriple) X(GetVersion) X(OrcAbsoluteSymbols) X(OrcCreateLLJIT) X(OrcDisposeLLJIT) \
    X(OrcDisposeMaterializationUnit) X(OrcExecutionSessionGetSymbolStringPool) X(OrcExecutionSessionSetErrorReporter) \
    X(OrcJITDylibCreateResourceTracker) X(OrcJITDylibDefine) X(OrcLLJITAddObjectFileWithRT) \
    X(OrcLLJITGetExecutionSession) X(OrcLLJITGetMainJITDylib) X(OrcLLJITGetTripleString) X(OrcLLJITLookup) \
    X(OrcLLJITMangleAndIntern) X(OrcReleaseResourceTracker) X(OrcResourceTrackerRemove) \
    X(OrcSymbolStringPoolClearDeadEntries) X(ParseIRInContext) X(RunPasses) X(SetModuleDataLayout) X(SetTarget) \
    X(TargetMachineEmitToMemoryBuffer)
/* clang-format on */

typedef struct llvm_library {
#define MEMBER(name) __typeof__(LLVM##name) *(name);
    LLVM_FUNCTIONS(MEMBER)
#undef MEMBER
    unsigned version[3];
} llvm_library;

/* Filled in once llvm_library_open has succeeded. */
extern llvm_library llvm;

/* Opens the newest libLLVM that it finds, and readies it to compile for x86-64 and AArch64. Not for two threads. */
ty_status llvm_library_open(void);
/* Around each use of the open library, as in base/lock.h. */
ty_status llvm_begin_visit(void);
void llvm_end_visit(void);
/* TY_OK for no error; otherwise records the error, with what was being done, and disposes of it. */
ty_status llvm_check(LLVMErrorRef failure, const char *doing);

#endif
