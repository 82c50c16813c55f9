# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Completion for softhca(8).

_softhca_devices()
{
	local mark
	for mark in /sys/class/infiniband/*/force_wire; do
		[[ ! -e $mark ]] || basename "${mark%/*}"
	done
}

_softhca_values()
{
	case $1 in
	fatal) echo qp device ;;
	port) echo down ;;
	pinned) echo max ;;
	type) echo rc uc ud xrc ;;
	opcode) echo send write read cmp_swap fetch_add flush atomic_write read_response ack \
		atomic_ack ;;
	status) echo {LOC_{LEN,QP_OP,EEC_OP,PROT,ACCESS,RDD_VIOL},MW_BIND,BAD_RESP}_ERR \
		{REM_{INV_REQ,ACCESS,OP,INV_RD_REQ,ABORT},{,RNR_}RETRY_EXC,INV_EEC{N,_STATE}}_ERR \
		{FATAL,RESP_TIMEOUT,GENERAL}_ERR ;;
	esac
}

_softhca_options()
{
	echo --help --json
	case $1 in
	apply) echo --check --file ;;
	capture) echo --write --count --duration ;;
	explain) echo --follow ;;
	top) echo --wide --interval --count ;;
	esac
}

# _softhca_arguments COMMAND N: what can follow N arguments, or "/" for a file.
_softhca_arguments()
{
	case $1:$2 in
	apply:*) ls /sys/class/net ;;
	*:0) _softhca_devices ;;
	capture:1 | limit:1) echo / ;;
	limit:2) echo pinned= ;;
	fault:*) echo off {drop,duplicate,reorder,delay,corrupt,rnr,status,overrun,create}= \
		{register,fatal,port,delay_by,qp,cgroup,opcode,type,seed}= ;;
	strict:*) echo on off late= \
		max_{pd,qp,cq,srq,mr,mw,ah,qp_wr,srq_wr,cqe,sge,inline,rd_atomic,mr_size}= ;;
	esac
}

_softhca()
{
	# Not COMP_WORDS, which is split at each "=". $2 is what a match replaces.
	local line=${COMP_LINE:0:COMP_POINT} words word choices count=0 prefix='' wanted=''
	local current=${line##*[[:space:]]}
	read -ra words <<< "${line%"$current"}"
	for word in "${words[@]:2}"; do
		case $wanted:$word in
		:-w | :--write | :--file) wanted=/ ;;
		:-c | :--count | :--duration | :--interval) wanted=number ;;
		:-*) ;;
		:*) count=$((count + 1)) ;;
		*) wanted= ;;
		esac
	done

	case ${#words[@]}:$wanted:$current in
	1:*) choices="apply capture doctor explain fault limit strict top --help" ;;
	*:/:* | *::cgroup=* | *::--write=* | *::--file=*) choices=/ ;;
	*:number:*) choices= ;;
	*::*=*)
		choices=$(_softhca_values "${current%%=*}")
		prefix=${2%"${2##*[=,]}"}
		;;
	*::-*) choices=$(_softhca_options "${words[1]}") ;;
	*) choices=$(_softhca_arguments "${words[1]}" "$count") ;;
	esac

	if [[ $choices == / ]]; then
		compopt -o default
		COMPREPLY=()
		return
	fi
	mapfile -t COMPREPLY < <(compgen -P "$prefix" -W "$choices" -- "${2#"$prefix"}")
	[[ ${COMPREPLY[0]-} != *= ]] || compopt -o nospace
}

complete -F _softhca softhca
