# Writes the source that names the commit of a build. It runs in every build, and leaves a file that is right alone.
set(commit unknown)
if(EXISTS ${SOURCE}/.git)
  execute_process(COMMAND git -C ${SOURCE} describe --always --dirty --abbrev=12 --exclude=*
                  OUTPUT_VARIABLE described OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(described)
    set(commit ${described})
  endif()
endif()
file(CONFIGURE OUTPUT ${OUTPUT} CONTENT
     "namespace shardgrad::detail {\nextern const char* const kBuildCommit = \"${commit}\";\n\
extern const char* const kHeadersHash = SHARDGRAD_HEADERS;\n}\n")
